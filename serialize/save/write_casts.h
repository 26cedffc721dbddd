// What saving and converting add to the rules for casts.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "serialize/load/cast_rules.h"

namespace loadcombine {

// CastRules::For, but `keep_dtype` without a cast is InvalidArgument.
absl::StatusOr<CastRules> RulesForWriting(Fp16 fp16, std::optional<DataType> dtype,
                                          std::span<const std::string> keep_dtype);

// CastRules::ConversionOf, and a copy for a vocabulary.
absl::StatusOr<Conversion> ConversionForWriting(CastRules& rules, const Record& record);

// The header to write for `record` when its elements become `dtype`. It has no source.
Record HeaderAfterCast(Record record, DataType dtype);

// For a record of which `count` values were too large for `dtype`.
std::string OverflowWarning(const Record& record, std::uint64_t count, DataType dtype);

}  // namespace loadcombine
