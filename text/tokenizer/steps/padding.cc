// Pads encodings to one length, in place or as the rows of a matrix.
#include <algorithm>
#include <array>

#include "core/platform/platform.h"
#include "text/errors.h"
#include "text/tokenizer/steps/post_processor.h"

namespace loadcombine::text {
namespace {

std::size_t LongestOf(std::span<const Encoding> encodings) {
  std::size_t longest = 0;
  for (const Encoding& encoding : encodings) longest = std::max(longest, encoding.ids.size());
  return longest;
}

Padding WithPadId(Padding padding, const SpecialIds& ids) {
  if (!padding.id) padding.id = ids.pad ? ids.pad : ids.end;
  return padding;
}

std::size_t PaddedLength(const Padding& padding, std::size_t longest) {
  CheckPadding(padding);
  const std::size_t step = std::max<std::size_t>(padding.multiple_of, 1);
  return (padding.length.value_or(longest) + step - 1) / step * step;
}

template <typename T>
void PadWith(std::vector<T>& values, std::size_t count, Side side, T value) {
  values.insert(side == Side::kLeft ? values.begin() : values.end(), count, value);
}

void Pad(Encoding& encoding, std::size_t length, const Padding& padding,
         const EncodeOptions& options) {
  const std::size_t count = length - std::min(length, encoding.ids.size());
  PadWith(encoding.ids, count, padding.side, padding.id.value_or(0));
  if (options.with_masks) {
    PadWith(encoding.type_ids, count, padding.side, padding.type_id);
    PadWith<std::uint8_t>(encoding.mask, count, padding.side, 0);
  }
  if (options.offsets == OffsetUnit::kNone) return;
  PadWith<Span>(encoding.offsets, count, padding.side, {0, 0});
  PadWith(encoding.word_ids, count, padding.side, -1);
}

}  // namespace

void CheckPadding(const Padding& padding) {
  constexpr std::size_t kMaxPaddedLength = 1 << 24;
  if (std::max(padding.length.value_or(0), padding.multiple_of) > kMaxPaddedLength)
    ThrowOverLimit("padding goes to at most ", kMaxPaddedLength, " tokens");
}

void ApplyPadding(std::span<Encoding> encodings, const EncodeOptions& options,
                  const SpecialIds& ids) {
  if (!options.padding) return;
  const Padding padding = WithPadId(*options.padding, ids);
  const std::size_t length = PaddedLength(padding, LongestOf(encodings));
  for (Encoding& each : encodings) Pad(each, length, padding, options);
}

TokenMatrix ToMatrix(std::vector<Encoding> encodings, const EncodeOptions& options,
                     const SpecialIds& ids, Side default_side) {
  const Padding padding = WithPadId(options.padding.value_or(Padding{.side = default_side}), ids);
  const bool has_offsets = options.offsets != OffsetUnit::kNone;
  Padding to_longest = padding;
  to_longest.length = std::nullopt;
  TokenMatrix matrix{encodings.size(), std::max(PaddedLength(padding, 0),
                                                PaddedLength(to_longest, LongestOf(encodings)))};
  const std::size_t cells = matrix.rows * matrix.columns;
  if (MemoryLimitIfExceeded(cells * (has_offsets ? 6 : 3) * sizeof(std::int64_t))) {
    Throw(absl::ResourceExhaustedError(Cat(matrix.rows, " rows of ", matrix.columns,
                                           " ids do not fit in memory; set a maximum length")));
  }

  for (auto* values : {&matrix.ids, &matrix.type_ids, &matrix.mask}) values->reserve(cells);
  const auto append = [](const auto& row, auto& to) {
    to.insert(to.end(), row.begin(), row.end());
  };
  for (Encoding& each : encodings) {
    Encoding row = std::move(each);
    Pad(row, matrix.columns, padding, options);
    append(row.ids, matrix.ids);
    append(row.type_ids, matrix.type_ids);
    append(row.mask, matrix.mask);
    append(row.word_ids, matrix.word_ids);
    for (const Span span : row.offsets) append(std::array{span.begin, span.end}, matrix.offsets);
    matrix.excess.push_back(row.excess);
  }
  return matrix;
}

}  // namespace loadcombine::text
