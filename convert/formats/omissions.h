// Words what readers and archives have passed over.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/archive/zip_layout.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

// "a, b and c", or "a, b and 7 more" if there are very many. Safe to print.
std::string ListOfNames(std::span<const std::string> names);

// Named "the range of 14 bytes at offset 96".
Omission OmittedBytes(const ByteRange& range, std::string reason);

// The bytes of a file that belong to no member of the zip in it.
std::vector<Omission> OmittedFromZip(const ZipLayout& layout);

// One warning for each file and reason, which names all that is not harmless. Their number and
// length are bounded; what is beyond is counted.
std::vector<std::string> WarningsAbout(std::span<const Omission> omitted);

}  // namespace loadcombine
