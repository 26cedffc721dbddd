#include "core/status.h"

#include <array>
#include <new>

namespace loadcombine {
namespace {

constexpr const char* kKindPayload = "loadcombine/error-kind";

// In the order of enum ErrorKind.
constexpr std::array kKindNames = {"other",   "missing",    "truncated",   "damaged",
                                   "changed", "mismatched", "unsupported", "over_limit"};

}  // namespace

ErrorKind ErrorKindOf(const absl::Status& status) {
  if (const auto name = status.GetPayload(kKindPayload)) {
    for (std::size_t i = 0; i < kKindNames.size(); ++i) {
      if (*name == kKindNames[i]) return static_cast<ErrorKind>(i);
    }
  }
  if (absl::IsDataLoss(status)) return ErrorKind::kDamaged;
  return absl::IsUnimplemented(status) ? ErrorKind::kUnsupported : ErrorKind::kOther;
}

bool HasErrorKind(const absl::Status& status) {
  return status.GetPayload(kKindPayload).has_value();
}

absl::Status WithErrorKind(ErrorKind kind, absl::Status status) {
  status.SetPayload(kKindPayload, absl::Cord(kKindNames.at(static_cast<std::size_t>(kind))));
  return status;
}

std::string_view NameOf(ErrorKind kind) { return kKindNames.at(static_cast<std::size_t>(kind)); }

absl::Status SystemError(int error, std::string_view action) {
  const std::string message = Cat(action, ": ", std::generic_category().message(error));
  if (error == ENOMEM) return absl::ResourceExhaustedError(message);
  return error == ENOENT ? Missing(message) : Unavailable(message);
}

absl::Status WithMessage(const absl::Status& status, const std::string& message) {
  absl::Status reworded(status.code(), message);
  status.ForEachPayload([&](auto key, const auto& payload) { reworded.SetPayload(key, payload); });
  return reworded;
}

absl::Status CurrentExceptionAsStatus() noexcept {
  try {
    try {
      throw;
    } catch (const StatusError& error) {
      return error.status();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& error) {
      return absl::UnknownError(error.what());
    } catch (...) {
      return absl::UnknownError("a callback threw something that is not a std::exception");
    }
  } catch (const std::bad_alloc&) {
    return {absl::StatusCode::kResourceExhausted, ""};  // An empty message takes no memory.
  }
}

}  // namespace loadcombine
