// An indexed record's metadata goes where Paddle ignores it: in unknown fields of a tensor's
// descriptor, or in a token that Paddle drops. This is the same in every version of the format.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "loadcombine/serialize/record.h"

namespace loadcombine {

inline constexpr std::size_t kSignatureBytes = 10;
inline constexpr std::int32_t kExtensionTokenId = -1;

// As read. The checksum has not been verified yet.
struct HeaderExtension {
  std::string metadata;
  std::string covered;  // The record from its start up to the sum.
  std::uint64_t sum = 0;
};

// Whether a descriptor, or a first token, starts with the signature. One wrong byte still counts,
// or a flipped bit could make an indexed record look plain and switch its checks off.
bool IsExtension(RecordKind kind, std::string_view start);

// `body` is that descriptor or token, and `before` all of the record that precedes it.
absl::StatusOr<HeaderExtension> ParseExtension(RecordKind kind, std::string_view before,
                                               std::string_view body);

// A body is made in two steps, since its sum covers the length field before it. It has its final
// size from the start. `body_offset` is where it will be in the file.
std::string EncodeExtension(const Record& record, std::string_view metadata,
                            std::uint64_t body_offset);
// Fills the sum in, and returns it.
std::uint64_t FinishExtension(RecordKind kind, std::string_view before, std::string& body,
                              std::uint64_t previous_sum);

// Each sum is seeded with the one before it, which ties a record to its place in its file.
std::uint64_t HeaderSum(std::string_view covered, std::uint64_t previous_sum);

}  // namespace loadcombine
