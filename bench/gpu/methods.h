// Ways to get a file's tensors onto a GPU, for comparison.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "loadcombine/loadcombine.h"

namespace loadcombine::bench {

struct Method {
  std::string name;
  // Returns what it loaded, so that freeing is not timed.
  std::function<absl::StatusOr<std::vector<Value>>()> run;
  // Before each timed run, as many untimed ones, which leave the staging memory pinned.
  int warm_ups = 0;
};

// As many bytes from memory that is pinned already: what the link can do.
absl::StatusOr<Method> PinnedCopy(std::uint64_t bytes);

// For each tensor in turn: read it into pageable memory, allocate, copy, and wait.
Method OneAtATime(const std::vector<Record>& records);

Method Ours(std::string name, const std::filesystem::path& path, const UploadPolicy& policy,
            Fp16 fp16, std::size_t threads);

}  // namespace loadcombine::bench
