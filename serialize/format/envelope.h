// Where a note hides from Paddle: in unknown fields of a tensor's descriptor, or in a token that
// Paddle drops. This much is the same in every version of the indexed format.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "loadcombine/serialize/record.h"

namespace loadcombine {

inline constexpr std::size_t kSignatureBytes = 10;
inline constexpr std::int32_t kEnvelopeTokenId = -1;

// As read, and not yet to be believed.
struct Envelope {
  std::string note;
  std::string covered;  // The record from its start up to the sum.
  std::uint64_t sum = 0;
};

// Whether a descriptor, or a first token, that starts so is meant as an envelope. One wrong byte is
// let pass, or a flipped bit could make an indexed record look plain and switch its checks off.
bool IsEnvelope(RecordKind kind, std::string_view start);

// `body` is that descriptor or token, and `before` all of the record that precedes it.
absl::StatusOr<Envelope> OpenEnvelope(RecordKind kind, std::string_view before,
                                      std::string_view body);

// A body is made in two steps, since its sum covers the length field before it. It has its final
// size from the start. `body_offset` is where it will be in the file.
std::string MakeEnvelope(const Record& record, std::string_view note, std::uint64_t body_offset);
// Fills the sum in, and returns it.
std::uint64_t CloseEnvelope(RecordKind kind, std::string_view before, std::string& body,
                            std::uint64_t previous_sum);

// Each sum is seeded with the one before it, which ties a record to its place in its file.
std::uint64_t HeaderSum(std::string_view covered, std::uint64_t previous_sum);

}  // namespace loadcombine
