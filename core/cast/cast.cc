#include "core/cast/cast.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/status.h"

namespace loadcombine {
namespace {

// Paddle's cast to float16, which first rounds to float32. Any byte but 0 is a true bool.
template <typename Stored, typename Value = Stored>
std::size_t CastThroughFloat(const std::byte* from, std::byte* to, std::size_t count) {
  const CastFunction to_half = CastVariants().chosen()->run(DataType::kFloat32, DataType::kFloat16);
  std::array<float, 1024> block;  // Small enough to stay in the L1 cache.
  for (std::size_t done = 0; done < count; done += block.size()) {
    const std::size_t size = std::min(block.size(), count - done);
    for (std::size_t i = 0; i < size; ++i) {
      Stored stored;
      std::memcpy(&stored, from + (done + i) * sizeof(Stored), sizeof(Stored));
      block[i] = static_cast<float>(static_cast<Value>(stored));
    }
    to_half(reinterpret_cast<const std::byte*>(block.data()), to + done * 2, size);
  }
  return 0;
}

CastFunction PaddlesCastToHalf(DataType from, CastTable table) {
  switch (from) {
    case DataType::kFloat64:
      return CastThroughFloat<double>;
    case DataType::kBool:
      return CastThroughFloat<std::uint8_t, bool>;
    case DataType::kUInt8:
      return CastThroughFloat<std::uint8_t>;
    case DataType::kInt16:
      return CastThroughFloat<std::int16_t>;
    case DataType::kInt32:
      return CastThroughFloat<std::int32_t>;
    case DataType::kInt64:
      return CastThroughFloat<std::int64_t>;
    default:
      return table(from, DataType::kFloat16);
  }
}

absl::StatusOr<CastTable> ChosenCastTable() {
  if (const auto* variant = CastVariants().chosen()) return variant->run;
  return InvalidArgument(absl::CHexEscape(CastVariants().ErrorMessage()));
}

}  // namespace

absl::StatusOr<Conversion> Conversion::For(DataType from, DataType to) {
  if (from == to) return Copy(from);
  LC_ASSIGN_OR_RETURN(const CastTable table, ChosenCastTable());
  const CastFunction cast = table(from, to);
  if (cast == nullptr)
    return Unsupported("there is no cast from ", NameOf(from), " to ", NameOf(to));
  return Conversion(from, to, cast);
}

absl::StatusOr<Conversion> Conversion::For(DataType from, Fp16 rule) {
  if (rule != Fp16::kLikePaddle || from == DataType::kFloat16)
    return For(from, rule == Fp16::kFloating && IsFloating(from) ? DataType::kFloat16 : from);

  LC_ASSIGN_OR_RETURN(const CastTable table, ChosenCastTable());
  const CastFunction cast = PaddlesCastToHalf(from, table);
  if (cast == nullptr) {
    return Unsupported("Paddle's fp16 cast applies to every tensor and is not defined for ",
                       NameOf(from));
  }
  Conversion conversion(from, DataType::kFloat16, cast);
  conversion.counts_overflows_ = false;
  return conversion;
}

std::size_t Conversion::Apply(const std::byte* from, std::byte* to, std::size_t count) const {
  if (is_copy()) {
    std::memcpy(to, from, count * from_size_);
    return 0;
  }
  const std::size_t overflows = RunCast(cast_, from, to, count);
  return counts_overflows_ ? overflows : 0;
}

}  // namespace loadcombine
