// Records whose payload does not lie in a file as one run of bytes.
#pragma once

#include "loadcombine/serialize/record.h"

namespace loadcombine {

// `record`'s payload is UTF-8 text, of which each character up to U+00FF stands for one byte. The
// result has those, which must be `bytes` many. The text is not looked at until it is read.
Record DecodedFromLatin1(Record record, std::uint64_t bytes);

// The first of `pieces`, with the payloads of all, end to end. The caller gives it its shape.
Record Joined(std::vector<Record> pieces);

// `record` with every byte zero.
Record Zeroed(Record record);

}  // namespace loadcombine
