// Building, annotating and propagating absl::Status, the one form that a failure takes.
//
// Most code returns it. A parser in which nearly every line can fail throws it as a StatusError
// instead, and WithoutExceptions, which every public function runs under, returns it again.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include <exception>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

#include "loadcombine/core/error.h"

#define LC_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status lc_status = (expression); !lc_status.ok()) return lc_status; \
  } while (false)

#define LC_JOIN_TOKENS(a, b) a##b
#define LC_JOIN(a, b) LC_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define LC_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define LC_ASSIGN_OR_RETURN(target, expression) \
  LC_ASSIGN_OR_RETURN_VIA(LC_JOIN(lc_result_, __LINE__), target, expression)

namespace loadcombine {

// absl::StrCat that also takes std::string_view, which Debian's Abseil keeps apart from its own.
template <typename... Parts>
std::string Cat(const Parts&... parts) {
  const auto adapt = []<typename Part>(const Part& part) -> decltype(auto) {
    if constexpr (std::is_same_v<Part, std::string_view>) {
      return absl::string_view(part.data(), part.size());
    } else {
      return (part);
    }
  };
  return absl::StrCat(adapt(parts)...);
}

// "1 record", "2 records".
inline std::string Counted(std::uint64_t count, std::string_view noun) {
  return Cat(count, " ", noun, count == 1 ? "" : "s");
}

// Failures of no particular kind: a caller's mistake, and the system's.
template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(Cat(parts...));
}
template <typename... Parts>
absl::Status Unavailable(const Parts&... parts) {
  return absl::UnavailableError(Cat(parts...));
}

// Failures of each ErrorKind, with the code that Paddle gives it. Use WithErrorKind for another
// code.
template <typename... Parts>
absl::Status Missing(const Parts&... parts) {
  return WithErrorKind(ErrorKind::kMissing, Unavailable(parts...));
}
template <typename... Parts>
absl::Status Truncated(const Parts&... parts) {
  return WithErrorKind(ErrorKind::kTruncated, Unavailable(parts...));
}
template <typename... Parts>
absl::Status Malformed(const Parts&... parts) {
  return WithErrorKind(ErrorKind::kDamaged, InvalidArgument(parts...));
}
template <typename... Parts>
absl::Status DataLoss(const Parts&... parts) {
  return absl::DataLossError(Cat(parts...));
}
template <typename... Parts>
absl::Status Mismatched(const Parts&... parts) {
  return WithErrorKind(ErrorKind::kMismatched, InvalidArgument(parts...));
}
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(Cat(parts...));
}
template <typename... Parts>
absl::Status OverLimit(const Parts&... parts) {
  return WithErrorKind(ErrorKind::kOverLimit, InvalidArgument(parts...));
}

// Whether WithErrorKind has given it one, even kOther.
bool HasErrorKind(const absl::Status& status);

inline bool IsMissing(const absl::Status& status) {
  return ErrorKindOf(status) == ErrorKind::kMissing;
}

// A failed system call. The code is Paddle's for a file that will not open.
absl::Status SystemError(int error, std::string_view action);

// The same code and kind with another message.
absl::Status WithMessage(const absl::Status& status, const std::string& message);

// Puts "context: " before the message of a failure.
inline absl::Status Annotate(std::string_view context, const absl::Status& status) {
  return status.ok() ? status : WithMessage(status, Cat(context, ": ", status.message()));
}

class StatusError : public std::exception {
 public:
  explicit StatusError(absl::Status status) : status_(std::move(status)) {}
  const absl::Status& status() const { return status_; }
  const char* what() const noexcept override { return "loadcombine::StatusError"; }

 private:
  absl::Status status_;
};

[[noreturn]] inline void Throw(absl::Status failure) { throw StatusError(std::move(failure)); }

template <typename... Parts>
[[noreturn]] void ThrowInvalid(const Parts&... parts) {
  Throw(InvalidArgument(parts...));
}

inline void OrThrow(absl::Status status) {
  if (!status.ok()) Throw(std::move(status));
}

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) Throw(std::move(result).status());
  return *std::move(result);
}

// Runs `work`, and annotates a StatusError that it throws.
template <typename Work>
auto WithContext(std::string_view context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const StatusError& error) {
    Throw(Annotate(context, error.status()));
  }
}

// Call only inside a catch block.
absl::Status CurrentExceptionAsStatus() noexcept;

// StatusOr<T> for a plain T, and Status for void. Status and StatusOr stay as they are.
template <typename T>
using Fallible = typename std::conditional_t<
    std::is_void_v<T>, std::type_identity<absl::Status>,
    std::conditional<std::is_convertible_v<absl::Status, T>, T, absl::StatusOr<T>>>::type;

// Runs `work`, and turns what it throws into a failure. Beside StatusError, exceptions come from
// the allocator and from callers' streams, contexts and callbacks.
template <typename Work, typename Result = std::invoke_result_t<Work>>
Fallible<Result> WithoutExceptions(Work&& work) {
  try {
    if constexpr (std::is_void_v<Result>) {
      std::forward<Work>(work)();
      return absl::OkStatus();
    } else {
      return std::forward<Work>(work)();
    }
  } catch (...) {
    if (!std::current_exception()) throw;  // pthread_exit is unwinding, and must not be stopped.
    return CurrentExceptionAsStatus();
  }
}

}  // namespace loadcombine
