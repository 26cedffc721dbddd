// The subcommands. Each returns what goes to stdout, and writes its warnings to stderr.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <string>

namespace loadcombine::cli {

struct Arguments {
  std::string model;
  std::string program;
  std::string device = "cpu";
  bool no_program = false;
  bool json = false;
  bool fp16 = false;
  bool exact_vocab = false;
  std::size_t threads = 0;
};

absl::StatusOr<std::string> RunInspect(const Arguments& arguments);
absl::StatusOr<std::string> RunVerify(const Arguments& arguments);
absl::StatusOr<std::string> RunLoad(const Arguments& arguments);

}  // namespace loadcombine::cli
