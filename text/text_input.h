// What tokenizers and taggers share in taking a caller's texts.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <string_view>

namespace loadcombine {

inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 30;

// Refuses a text that is longer, or is not UTF-8.
void CheckText(std::string_view text);

struct TaskSizes {
  std::size_t task_bytes;
  std::size_t thread_bytes;  // The least that is worth starting a thread for.
};

// Calls `run(begin, end)` for stretches of `count` texts that are about even in bytes, on up to
// `threads` threads, or with 0 on the usable CPUs. Passes on the refusal of the earliest.
void ForEachStretch(std::size_t count, absl::FunctionRef<std::size_t(std::size_t)> bytes_of,
                    TaskSizes sizes, std::size_t threads,
                    absl::FunctionRef<void(std::size_t, std::size_t)> run);

// Puts "text 3: " before a refusal from `work`.
void WithTextNumber(std::size_t number, absl::FunctionRef<void()> work);

}  // namespace loadcombine
