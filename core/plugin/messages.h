// How a failure crosses the C boundary: as a status code and a loadcombine_message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/status.h"
#include "loadcombine/core/place.h"
#include "loadcombine/loadcombine_device.h"

namespace loadcombine {

// For text in an unknown encoding. Each byte that is not printable ASCII becomes \xNN.
std::string AsPrintableAscii(std::string_view bytes);

// What the callback `name` of `place` has reported with a `code` that is not 0.
absl::Status CallbackFailure(const Place& place, std::string_view name, std::int32_t code,
                             const loadcombine_message& message);

// Calls `callback(arguments..., &message)`.
template <typename Callback, typename... Arguments>
absl::Status RunCallback(const Place& place, std::string_view name, Callback callback,
                         Arguments... arguments) {
  loadcombine_message message{};
  const std::int32_t code = callback(arguments..., &message);
  return code == 0 ? absl::OkStatus() : CallbackFailure(place, name, code, message);
}

// Returns the code of `status`. A long message is cut to fit.
std::int32_t ReportTo(loadcombine_message* message, const absl::Status& status);

// The body of a callback that is written in C++.
template <typename Work>
std::int32_t ServeCallback(loadcombine_message* message, Work&& work) {
  return ReportTo(message, WithoutExceptions(std::forward<Work>(work)));
}

}  // namespace loadcombine
