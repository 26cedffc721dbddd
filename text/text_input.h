// Input validation and batching, shared by tokenizers and taggers.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <string_view>

namespace loadcombine {

inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 30;

// Throws if `text` is longer than kMaxTextBytes or is not UTF-8.
void CheckText(std::string_view text);

// Throws if `content` is a Git LFS pointer or a server's error page.
void CheckNotAFailedDownload(std::string_view content);

struct TaskSizes {
  std::size_t task_bytes;
  std::size_t thread_bytes;  // The minimum work that justifies another thread.
};

// Splits `count` texts into chunks of about equal bytes, and calls `run(begin, end)` for each on up
// to `threads` threads; 0 means all usable CPUs. Rethrows the earliest chunk's error.
void ForEachChunk(std::size_t count, absl::FunctionRef<std::size_t(std::size_t)> bytes_of,
                  TaskSizes sizes, std::size_t threads,
                  absl::FunctionRef<void(std::size_t, std::size_t)> run);

// Prefixes an error from `work` with "text 3: ".
void WithTextIndex(std::size_t number, absl::FunctionRef<void()> work);

}  // namespace loadcombine
