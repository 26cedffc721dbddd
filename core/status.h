// Building, annotating and propagating absl::Status.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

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

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(Cat(parts...));
}

template <typename... Parts>
absl::Status Unavailable(const Parts&... parts) {
  return absl::UnavailableError(Cat(parts...));
}

// The key of a payload that marks a failure as being for want of a file.
inline constexpr const char* kNoSuchFile = "loadcombine/no-such-file";

inline absl::Status MarkedAsNoSuchFile(absl::Status failure) {
  failure.SetPayload(kNoSuchFile, {});
  return failure;
}

// A failed system call. The code is Paddle's for a file that will not open.
inline absl::Status SystemError(int error, std::string_view action) {
  const auto code =
      error == ENOMEM ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kUnavailable;
  absl::Status status(code, Cat(action, ": ", std::generic_category().message(error)));
  return error == ENOENT ? MarkedAsNoSuchFile(std::move(status)) : status;
}

// Puts "context: " before the message of a failure.
inline absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status outer(status.code(), Cat(context, ": ", status.message()));
  status.ForEachPayload([&](auto key, const auto& payload) { outer.SetPayload(key, payload); });
  return outer;
}

// Says what the exception in flight was. With no memory for words, the code alone must do.
inline absl::Status CurrentExceptionAsStatus() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& error) {
      return absl::UnknownError(error.what());
    } catch (...) {
      return absl::UnknownError("a callback threw something that is no std::exception");
    }
  } catch (const std::bad_alloc&) {
    return {absl::StatusCode::kResourceExhausted, ""};
  }
}

// Runs `work`, which returns a Status or StatusOr, and turns what it throws into a failure.
// Exceptions come from the allocator and from callers' streams, contexts and callbacks.
template <typename Work>
std::invoke_result_t<Work> WithoutExceptions(Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    if (!std::current_exception()) throw;  // pthread_exit is unwinding, and must not be stopped.
    return CurrentExceptionAsStatus();
  }
}

}  // namespace loadcombine
