// The writers of other frameworks' formats. They borrow the sink. Errors do not name the file.
#pragma once

#include <memory>

#include "serialize/save/record_writer.h"

namespace loadcombine {

// Its header lists all the tensors, so their records are needed first. They must then come in that
// order. Put wider elements first, so that every tensor is aligned for its type.
absl::StatusOr<std::unique_ptr<FormatWriter>> SafetensorsWriter(ByteSink& sink,
                                                                std::span<const Record> records,
                                                                Metadata metadata);

// `variables` has Paddle's name for a tensor by its own, where that is known.
std::unique_ptr<FormatWriter> PdparamsWriter(ByteSink& sink,
                                             std::map<std::string, std::string> variables);

// Fails for what neither format can hold: a vocabulary, a SelectedRows, a LoD, a name not in UTF-8.
absl::Status CheckIsBareTensor(const Record& record, std::string_view format);

}  // namespace loadcombine
