// Hugging Face's safetensors: a JSON header, and then the tensors end to end.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "convert/formats/format.h"

namespace loadcombine {

inline constexpr std::uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;
inline constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";

// The safetensors library pads a header with fewer spaces than this. A file of ours with a uint16
// tensor has at least so many, which shows that Paddle did not write it, and adds no metadata.
inline constexpr std::string_view kOwnHeaderPadding = "        ";

absl::StatusOr<Checkpoint> ReadSafetensors(const InputFile& input, const OpenOptions& options);
absl::StatusOr<std::unique_ptr<FormatWriter>> WriteSafetensors(ByteSink& sink,
                                                               const WriteRequest& request);

// A file as the safetensors library sees it. It can be moved, but a copy's `positions` would
// dangle.
struct SafetensorsHeader {
  std::vector<Record> records;                                  // In file order.
  std::unordered_map<std::string_view, std::size_t> positions;  // By name.
  std::optional<Metadata> metadata;                             // As stored, with our own keys.
};

// Reads a source that can seek as safetensors and nothing else, and guesses no dtype. As that
// library does, it refuses an unknown type and a repeated field. Errors name the source.
absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(const std::shared_ptr<ByteSource>& file);

// The format's name for a record's type, such as "F32". Empty if it has none.
std::string_view SafetensorsTypeOf(const Record& record);

// Fails for elements of under 8 bits that do not fill their last byte, as that library does.
absl::Status CheckEndsOnByte(const Record& record);

}  // namespace loadcombine
