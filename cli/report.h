// What the subcommands print, for people and as JSON.
#pragma once

#include <span>
#include <string>

#include "loadcombine/serialize/load.h"

namespace loadcombine::cli {

struct Run {
  Model model;
  Loaded loaded;
  Place place;
  double seconds = 0;
};

std::string IndexAsText(const Model& model, std::span<const Record> records);
std::string IndexAsJson(const Model& model, std::span<const Record> records);
std::string VerifyAsText(const Run& run);
std::string VerifyAsJson(const Run& run);
std::string LoadAsText(const Run& run);
std::string LoadAsJson(const Run& run);

// One line for each vocabulary that lost tokens.
std::string DroppedTokenWarnings(const Loaded& loaded);

}  // namespace loadcombine::cli
