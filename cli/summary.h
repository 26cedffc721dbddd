// What the reports of several subcommands say of a model. report.cc has the definitions.
#pragma once

#include <span>
#include <string>

#include "convert/json/json.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine::cli {

// False for some unsupported tensors.
bool HasKnownShape(const Record& record);

// A tensor's type, or the name of a vocabulary's kind.
std::string_view TypeLabelOf(const Record& record);

// "194 tensors and 1 vocabulary, 436 MB".
std::string Contents(std::span<const Record> records);

// `with` and the program's path, or `without` if the model has none.
std::string ProgramClause(const Model& model, std::string_view with, std::string_view without);

// A JSON object with the keys that all reports share, and `more`.
std::string Summary(const Model& model, std::span<const Record> records, Json::Members more);

std::size_t DroppedTokens(const Loaded& loaded);

}  // namespace loadcombine::cli
