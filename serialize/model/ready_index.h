// An index that exists before a load: that of a file in another format, or of a renamed model.
#pragma once

#include <absl/status/status.h>

#include <functional>

#include "loadcombine/serialize/model.h"

namespace loadcombine {

struct ReadyIndex {
  std::string format;           // Such as "safetensors".
  std::vector<Record> records;  // None has a view, and every source can seek.
  Metadata metadata;            // What the file carries.
  // What else is known, and goes into a converted file's metadata: "config" and "linear_layout".
  Metadata context;
  // The Paddle variable that a record stands for, by the record's name, where that is known.
  std::map<std::string, std::string> variables;
  // Set if the format has checksums that a load passes over. Reads the whole file.
  std::function<absl::Status()> check_sums;
};

}  // namespace loadcombine
