#include "testing/elements.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/cast/numbers.h"
#include "core/status.h"

namespace loadcombine_testing {
namespace {

using namespace loadcombine;

// The real and the imaginary part.
using ElementParts = std::array<Number, 2>;

ElementParts ReadElement(DataType dtype, const std::byte* element) {
  ElementParts parts;
  ReadNumbers(ComponentType(dtype), element, std::span(parts).first(IsComplex(dtype) ? 2 : 1));
  return parts;
}

// The fewest digits that give the number back.
template <typename Float>
std::string ShortestDigits(Float value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string FloatText(DataType dtype, double value) {
  return dtype == DataType::kFloat64 ? ShortestDigits(value)
                                     : ShortestDigits(static_cast<float>(value));
}

// A float comes with its bits, which tell apart two NaNs.
std::string ElementText(DataType dtype, const std::byte* element) {
  const DataType part = ComponentType(dtype);
  if (part != dtype) {
    return Cat("(", ElementText(part, element), ", ", ElementText(part, element + SizeOf(part)),
               ")");
  }

  std::uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(dtype));
  const double value = ReadElement(dtype, element)[0].value;
  if (IsFloating(dtype)) {
    const std::string hex = Cat(absl::Hex(bits, absl::kZeroPad16));
    return Cat(FloatText(dtype, value), " (0x", hex.substr(16 - 2 * SizeOf(dtype)), ")");
  }
  if (dtype == DataType::kInt64) return Cat(static_cast<std::int64_t>(bits));
  return value < 0 ? Cat(static_cast<std::int64_t>(value)) : Cat(bits);
}

Shape IndexOfElement(std::size_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = static_cast<std::int64_t>(position % shape[axis]);
    position /= shape[axis];
  }
  return index;
}

// How far apart two elements are, if further than `tolerance` allows.
std::optional<double> DistanceBeyond(const Tolerance& tolerance, const ElementParts& actual,
                                     const ElementParts& expected) {
  const auto is_nan = [](const ElementParts& parts) {
    return std::isnan(parts[0].value) || std::isnan(parts[1].value);
  };
  if (is_nan(actual) && is_nan(expected)) return std::nullopt;

  const auto gap = [&](std::size_t i) {
    const double rest = actual[i].rest - expected[i].rest;
    return actual[i].value == expected[i].value ? rest : actual[i].value - expected[i].value + rest;
  };
  const double distance = std::hypot(gap(0), gap(1));
  const double size = std::hypot(expected[0].value, expected[1].value);
  const bool is_near = distance == 0 || (std::isfinite(size) && std::isfinite(distance) &&
                                         distance <= tolerance.atol + tolerance.rtol * size);
  return is_near ? std::nullopt : std::optional(distance);
}

}  // namespace

std::optional<std::string> DescribeDifferentElements(const DenseTensor& actual,
                                                     const DenseTensor& expected,
                                                     const std::optional<Tolerance>& tolerance) {
  if (std::memcmp(actual.data(), expected.data(), actual.nbytes()) == 0) return std::nullopt;

  const DataType dtype = actual.dtype();
  const std::size_t size = SizeOf(dtype);
  std::size_t count = 0;
  std::size_t first = 0;
  std::size_t last = 0;
  std::size_t furthest = 0;
  double greatest_distance = 0;
  for (std::size_t i = 0, end = actual.numel(); i < end; ++i) {
    const std::byte* ours = actual.data() + i * size;
    const std::byte* theirs = expected.data() + i * size;
    if (std::memcmp(ours, theirs, size) == 0) continue;
    if (tolerance) {
      const std::optional<double> distance =
          DistanceBeyond(*tolerance, ReadElement(dtype, ours), ReadElement(dtype, theirs));
      if (!distance) continue;
      if (*distance > greatest_distance) {
        greatest_distance = *distance;
        furthest = i;
      }
    }
    if (count++ == 0) first = i;
    last = i;
  }
  if (count == 0) return std::nullopt;

  const auto index = [&](std::size_t i) { return ToString(IndexOfElement(i, actual.shape())); };
  std::string text =
      Cat("element ", index(first), " is ", ElementText(dtype, actual.data() + first * size),
          ", not ", ElementText(dtype, expected.data() + first * size), "; ", count, " of ",
          Counted(actual.numel(), "element"), count == 1 ? " differs" : " differ");
  if (count > 1) text += Cat(", the last at ", index(last));
  if (greatest_distance > 0) {
    text += Cat("; the greatest difference is ", greatest_distance, ", at ", index(furthest));
  }
  return text;
}

}  // namespace loadcombine_testing
