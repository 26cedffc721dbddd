// The tables that give the relatives of BERT its names.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace loadcombine {

// Each is named by the model_type in its models' config.json.
std::optional<std::string_view> PresetText(std::string_view name);

// "bert, unilm, ...".
std::string PresetNames();

}  // namespace loadcombine
