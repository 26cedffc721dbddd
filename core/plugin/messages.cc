#include "core/plugin/messages.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace loadcombine {

std::string AsPrintableAscii(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const auto value = static_cast<unsigned char>(byte);
    text += absl::ascii_isprint(value) ? std::string(1, byte)
                                       : Cat("\\x", absl::Hex(value, absl::kZeroPad2));
  }
  return text;
}

absl::Status CallbackFailure(const Place& place, std::string_view name, std::int32_t code,
                             const loadcombine_message& message) {
  const bool is_status_code =
      code > 0 && code <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  std::string text = Cat(ToString(place), ": ", name, " failed");
  if (!is_status_code) text += Cat(" with code ", code);

  // The callback may have left out the terminating NUL.
  const std::string_view reason(message.text, std::ranges::find(message.text, '\0'));
  if (!reason.empty()) text += Cat(": ", AsPrintableAscii(reason));

  // A device's DataLoss does not mean that the file is damaged.
  const absl::Status status(
      is_status_code ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kUnknown, text);
  return absl::IsDataLoss(status) ? WithErrorKind(ErrorKind::kOther, status) : status;
}

std::int32_t ReportTo(loadcombine_message* message, const absl::Status& status) {
  const std::size_t length = std::min(status.message().size(), sizeof(message->text) - 1);
  *std::copy_n(status.message().data(), length, message->text) = '\0';
  return static_cast<std::int32_t>(status.code());
}

}  // namespace loadcombine
