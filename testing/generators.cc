// No expression here draws twice, since the order of evaluation would depend on the compiler.
#include "loadcombine/testing/generators.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "core/cast/numbers.h"
#include "core/status.h"

namespace loadcombine_testing {
namespace {

using namespace loadcombine;

static_assert(std::endian::native == std::endian::little);

template <typename T>
T ValueOrInvalidArgument(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::invalid_argument(std::string(result.status().message()));
  return *std::move(result);
}

// `dtype` is not complex.
void FillSmall(std::mt19937_64& random, DataType dtype, std::span<std::byte> out) {
  const std::size_t size = SizeOf(dtype);
  if (IsFloating(dtype)) {
    // Each step is exact, so the floating-point mode plays no part.
    std::vector<double> values(out.size() / size);
    for (double& value : values) value = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
    const auto* from = reinterpret_cast<const std::byte*>(values.data());
    CastFloats(DataType::kFloat64, from, dtype, out.data(), values.size());
    return;
  }
  for (std::size_t at = 0; at < out.size(); at += size) {
    const std::uint64_t value = random() % 100;
    std::memcpy(&out[at], &value, size);
  }
}

// One of a few letters, digits, accented letters, Cyrillic, Hangul, CJK and emoji.
std::string_view RandomCharacter(std::mt19937_64& random) {
  constexpr std::array<std::string_view, 12> kCharacters = {"a",
                                                            "e",
                                                            "T",
                                                            "7",
                                                            " ",
                                                            "#",
                                                            "\xc3\xa9",
                                                            "\xc3\xb1",
                                                            "\xd0\xb9",
                                                            "\xed\x95\x9c",
                                                            "\xe4\xb8\xad",
                                                            "\xf0\x9f\x99\x82"};
  return kCharacters[random() % kCharacters.size()];
}

// Fisher and Yates. What std::shuffle draws is up to the library.
template <typename T>
void PortableShuffle(std::mt19937_64& random, std::vector<T>& items) {
  for (std::size_t left = items.size(); left > 1; --left) {
    std::swap(items[left - 1], items[random() % left]);
  }
}

// Rows of an odd length, so that they end at no round address.
Shape LargeShape(std::mt19937_64& random, DataType dtype, std::size_t max_bytes) {
  const auto max_elements = static_cast<std::int64_t>(max_bytes / SizeOf(dtype));
  const auto columns = static_cast<std::int64_t>(2 * (random() % 32) + 1);
  const std::int64_t max_rows = max_elements / columns;
  if (max_rows < 4) return {max_elements};
  return {max_rows - static_cast<std::int64_t>(random() % (max_rows / 2 - 1)), columns};
}

}  // namespace

std::string RandomBytes(std::mt19937_64& random, std::size_t count) {
  std::string bytes(count + 8, '\0');
  for (std::size_t i = 0; i < count; i += 8) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[i], &word, 8);
  }
  bytes.resize(count);
  return bytes;
}

Shape RandomShape(std::mt19937_64& random) {
  Shape shape(random() % 5);
  for (std::int64_t& dim : shape) dim = static_cast<std::int64_t>(random() % 7);
  return shape;
}

LoD RandomLoD(std::mt19937_64& random, const Shape& shape) {
  if (shape.empty()) return {};
  if (shape[0] < 0) throw std::invalid_argument("a dimension is negative");

  LoD lod(random() % 3);
  std::uint64_t items = shape[0];
  for (auto level = lod.rbegin(); level != lod.rend(); ++level) {
    *level = {0, random() % (items + 1), items};
    items = 2;
  }
  return lod;
}

DenseTensor RandomTensor(std::mt19937_64& random, DataType dtype, const Shape& shape,
                         Elements elements, const LoD& lod) {
  const std::size_t size = ValueOrInvalidArgument(ByteSize(dtype, shape));
  const bool is_small = elements == Elements::kSmall;
  std::string bytes = is_small ? std::string(size, '\0') : RandomBytes(random, size);
  const std::span<std::byte> payload = std::as_writable_bytes(std::span(bytes));
  if (is_small && size > 0) FillSmall(random, ComponentType(dtype), payload);
  if (dtype == DataType::kBool) {
    for (std::byte& byte : payload) byte &= std::byte{1};
  }
  return ValueOrInvalidArgument(DenseTensor::FromBytes(dtype, shape, payload, lod));
}

Vocab RandomVocab(std::mt19937_64& random, std::size_t tokens, VocabMode mode) {
  if (tokens > INT32_MAX) throw std::invalid_argument("there are more tokens than ids");
  std::vector<std::int32_t> ids(tokens);
  std::iota(ids.begin(), ids.end(), 0);
  PortableShuffle(random, ids);

  Vocab vocab(mode);
  for (const std::int32_t id : ids) {
    std::string token;
    do {  // A token that is taken grows until it is not.
      token += RandomCharacter(random);
      if (mode == VocabMode::kByteExact && random() % 4 == 0) {
        token += random() % 2 == 0 ? '\0' : '\xff';
      }
    } while (random() % 2 == 0 || vocab.Find(token));
    vocab.Add(token, id);
  }
  return vocab;
}

NamedValues RandomModel(std::mt19937_64& random, const ModelOptions& options) {
  const std::span<const DataType> dtypes =
      options.dtypes.empty() ? AllDataTypes() : std::span(options.dtypes);
  NamedValues model;
  for (std::size_t i = 0; i < options.tensors; ++i) {
    const DataType dtype = dtypes[i % dtypes.size()];
    const bool is_large = i % 3 == 0;
    const Shape shape =
        is_large ? LargeShape(random, dtype, options.large_bytes) : RandomShape(random);
    const LoD lod = is_large ? LoD() : RandomLoD(random, shape);
    model.values.emplace_back(RandomTensor(random, dtype, shape, options.elements, lod));
  }
  for (std::size_t i = 0; i < options.vocabs; ++i) {
    const std::size_t tokens = 1 + random() % 100;
    model.values.emplace_back(RandomVocab(random, tokens));
  }
  PortableShuffle(random, model.values);

  const std::size_t digits = Cat(model.values.size()).size();
  for (std::size_t i = 0; i < model.values.size(); ++i) {
    const std::string number = Cat(i);
    model.names.emplace_back(Cat("value_", std::string(digits - number.size(), '0'), number));
  }
  return model;
}

}  // namespace loadcombine_testing
