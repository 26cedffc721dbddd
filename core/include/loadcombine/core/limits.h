// How much a file may ask for. docs/reference/limits.md has the defaults and their reasons.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace loadcombine {

enum class Limit : std::uint8_t {
  kRecords,     // In a model, and entries in an archive.
  kRank,        // Of a tensor.
  kLoDLevels,   // Of a tensor.
  kOffsets,     // In one LoD level, and row ids in a SelectedRows.
  kDescriptor,  // Bytes in one tensor's descriptor, which in an indexed file holds its checksums.
  kToken,       // Bytes in one token.
  kTokens,      // In one vocabulary.
  kProgram,     // Bytes in a program, a checkpoint's header, or another file that is parsed whole.
  kNesting,     // Of a JSON program, and of the containers in a pickle.
  kPickle,      // Operations in one pickle.
  kExpansion,   // Unpacked bytes for each packed one, once there are more than 64 MiB.
  kMemory,      // Bytes of host memory for a load's values. 0 is all that the process may have.
};

// A value type. Its const calls are thread-safe.
class Limits {
 public:
  // The defaults, changed as the environment variable LOADCOMBINE_LIMITS says, in Set's form. If
  // that is malformed, every load and save fails with the reason.
  Limits();

  // The defaults alone, whatever the environment says.
  static Limits Defaults();

  std::uint64_t Get(Limit limit) const { return values_[static_cast<std::size_t>(limit)]; }

  // InvalidArgument if `value` is more than the library can handle.
  absl::Status Set(Limit limit, std::uint64_t value);

  // From text such as "records=5000000,memory=8G". K, M, G and T are powers of 1024. After a
  // failure nothing has changed.
  absl::Status Set(std::string_view settings);

  // The error is of ErrorKind::kOverLimit. It gives `amount`, the limit, and how to raise it.
  absl::Status Check(Limit limit, std::uint64_t amount) const {
    // Every parser counts its items here, so the slow path also polls for an interruption.
    const bool is_count = limit == Limit::kRecords || limit == Limit::kPickle;
    const bool polls = is_count && amount % 1024 == 1023;
    return amount <= Get(limit) && !polls ? absl::OkStatus() : CheckSlowly(limit, amount);
  }

 private:
  static constexpr std::size_t kCount = static_cast<std::size_t>(Limit::kMemory) + 1;

  explicit Limits(std::nullptr_t);  // The defaults.

  absl::Status CheckSlowly(Limit limit, std::uint64_t amount) const;

  std::array<std::uint64_t, kCount> values_{};
  std::array<bool, kCount> follows_environment_{};  // False once Set has overridden it.
  absl::Status bad_environment_;
};

}  // namespace loadcombine
