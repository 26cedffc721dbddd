#include "convert/compare/numbers.h"

#include <algorithm>
#include <array>

#include "core/cast/numbers.h"
#include "core/interruption.h"
#include "core/status.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

constexpr std::size_t kScanRunNumbers = 1024;

void ReadDoubles(DataType dtype, const std::byte* from, std::span<double> out) {
  if (IsFloating(dtype)) {
    CastFloats(dtype, from, DataType::kFloat64, std::as_writable_bytes(out).data(), out.size());
    return;
  }
  std::array<Number, kScanRunNumbers> numbers;
  ReadNumbers(dtype, from, {numbers.data(), out.size()});
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = numbers[i].value;
}

}  // namespace

bool IsOpaque(const Record& record) { return record.unsupported || record.raw; }

std::optional<Record> NumbersOf(const Record& record) {
  if (record.kind == RecordKind::kVocab || record.unsupported) return std::nullopt;

  const DataType dtype = ComponentType(record.dtype);
  return Record{.source = record.source,
                .number = record.number,
                .header_offset = record.header_offset,
                .offset = record.offset,
                .bytes = record.bytes,
                .name = record.name,
                .seal = record.seal,
                .dtype = dtype,
                .shape = {static_cast<std::int64_t>(record.bytes / SizeOf(dtype))}};
}

std::optional<MatrixShape> MatrixShapeOf(const Record& record) {
  if (record.kind != RecordKind::kDense || IsOpaque(record) || record.bytes == 0)
    return std::nullopt;
  Shape sizes;
  for (const std::int64_t size : record.shape) {
    if (size > 1) sizes.push_back(size);
  }
  return sizes.size() == 2 ? std::optional(MatrixShape{sizes[0], sizes[1]}) : std::nullopt;
}

void NumberReader::Start(const Record& numbers) {
  numbers_ = &numbers;
  // A RunReader knows the source in its window by its address, which a later one may be given.
  reader_.emplace();
}

absl::StatusOr<std::span<const std::byte>> NumberReader::Read(std::uint64_t first,
                                                              std::size_t count) {
  LC_RETURN_IF_ERROR(CheckInterruption());
  const std::size_t size = SizeOf(numbers_->dtype);
  if (bytes_.size() < count * size) bytes_.resize(count * size);
  const std::span<std::byte> out(bytes_.data(), count * size);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): Start has made it.
  LC_RETURN_IF_ERROR(reader_->Read(*numbers_, first * size, out));
  return out;
}

absl::Status NumberReader::Scan(
    absl::FunctionRef<bool(std::uint64_t, std::span<const double>)> visit) {
  const DataType dtype = numbers_->dtype;
  std::array<double, kScanRunNumbers> doubles;
  for (std::uint64_t block = 0; block < count(); block += kBlockNumbers) {
    const std::size_t size = std::min<std::uint64_t>(kBlockNumbers, count() - block);
    LC_ASSIGN_OR_RETURN(const auto bytes, Read(block, size));

    for (std::size_t done = 0; done < size; done += doubles.size()) {
      const std::span<double> run(doubles.data(), std::min(doubles.size(), size - done));
      ReadDoubles(dtype, &bytes[done * SizeOf(dtype)], run);
      if (!visit(block + done, run)) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
