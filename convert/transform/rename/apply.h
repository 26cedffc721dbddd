// Runs a table of rules over an index.
#pragma once

#include "convert/transform/rename/rules.h"
#include "loadcombine/convert/rename.h"
#include "serialize/model/index.h"

namespace loadcombine {

// Each rule acts on all tensors before the next does. Adds to `warnings`.
absl::StatusOr<std::vector<Change>> ApplyRules(const RuleTable& table, const Limits& limits,
                                               RecordList& index,
                                               std::vector<std::string>& warnings);

}  // namespace loadcombine
