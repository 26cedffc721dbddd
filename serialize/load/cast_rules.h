// Decides each tensor's cast, for loads, saves and conversions alike.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <span>
#include <string>

#include "core/cast/cast.h"
#include "loadcombine/serialize/load.h"
#include "serialize/load/pattern_set.h"

namespace loadcombine {

// For one thread at a time.
class CastRules {
 public:
  // Borrows `keep_dtype`. InvalidArgument if `dtype` is not floating, or if `fp16` is set too.
  static absl::StatusOr<CastRules> For(Fp16 fp16, std::optional<DataType> dtype,
                                       std::span<const std::string> keep_dtype);

  // The same, with a load's `dtype_for`. Borrows `options`.
  static absl::StatusOr<CastRules> For(const LoadOptions& options);

  // Of the record, only the dtype and the key count, unless `dtype_for` looks further. Errors do
  // not name it.
  absl::StatusOr<Conversion> ConversionOf(const Record& record);

 private:
  CastRules(Fp16 fp16, std::optional<DataType> dtype) : fp16_(fp16), dtype_(dtype) {}

  Fp16 fp16_;
  std::optional<DataType> dtype_;
  std::optional<PatternSet> kept_;
  const decltype(LoadOptions::dtype_for)* dtype_for_ = nullptr;
};

// NotFound for a pattern that matches none of a model's `records`, as it is probably a mistake.
absl::Status CheckKeepDtype(std::span<const std::string> keep_dtype,
                            std::span<const Record> records);

}  // namespace loadcombine
