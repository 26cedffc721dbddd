// Failing from deep inside a description's reader or a loop over text, where handing a Status up
// from every call would bury the work. Each public function has Catching around it.
#pragma once

#include "core/status.h"

namespace loadcombine {

struct Refusal {
  absl::Status status;
};

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw Refusal{InvalidArgument(parts...)};
}

inline void OrRefuse(absl::Status status) {
  if (!status.ok()) throw Refusal{std::move(status)};
}

template <typename T>
T OrRefuse(absl::StatusOr<T> result) {
  if (!result.ok()) throw Refusal{std::move(result).status()};
  return *std::move(result);
}

// Puts "context: " before the message of a refusal from `work`.
template <typename Work>
auto Concerning(std::string_view context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Refusal& refusal) {
    throw Refusal{Within(context, refusal.status)};
  }
}

// What `work` returns as a StatusOr, or as a Status if that is nothing.
template <typename Work, typename Value = std::invoke_result_t<Work>>
auto Catching(Work&& work) {
  using Result = std::conditional_t<std::is_void_v<Value>, absl::Status, absl::StatusOr<Value>>;
  return WithoutExceptions([&]() -> Result {
    try {
      if constexpr (std::is_void_v<Value>) {
        work();
        return absl::OkStatus();
      } else {
        return work();
      }
    } catch (Refusal& refusal) {
      return std::move(refusal.status);
    }
  });
}

}  // namespace loadcombine
