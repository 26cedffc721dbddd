#include "convert/formats/onnx/repeated_field.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "core/platform/fork_safe_mutex.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {
namespace {

// Gives the numbers of a repeated field in order.
class RepeatedFieldReader {
 public:
  struct Position {
    std::uint64_t offset;
    std::uint64_t end_of_run;  // Of the occurrence that is being read. `offset` between two.
  };

  // Borrows `file` and `field`.
  RepeatedFieldReader(ByteSource& file, const RepeatedField& field, Position position)
      : reader_(file, position.offset), field_(field), end_of_run_(position.end_of_run) {}

  Position position() const { return {reader_.offset(), end_of_run_}; }

  // Returns the count, which is short only at the end.
  std::size_t Read(std::span<std::uint64_t> out) {
    std::size_t count = 0;
    while (count < out.size()) {
      if (reader_.offset() < end_of_run_ && field_.number_type == WireType::varint) {
        count += reader_.ReadVarints(end_of_run_, out.subspan(count));
      } else if (reader_.offset() < end_of_run_) {
        out[count++] = reader_.ReadNumber(field_.number_type, end_of_run_);
      } else if (const std::optional<WireField> next = reader_.Next(field_.end)) {
        end_of_run_ = next->end;
        if (next->number != field_.number) {
          reader_.SkipTo(next->end);
        } else if (next->type == WireType::varint) {
          out[count++] = next->varint;
        }
      } else {
        break;
      }
    }
    return count;
  }

 private:
  WireReader reader_;
  const RepeatedField& field_;
  std::uint64_t end_of_run_;
};

class RepeatedFieldSource final : public DerivedSource {
 public:
  RepeatedFieldSource(const Record& record, const RepeatedField& field, std::uint64_t count,
                      int bits)
      : DerivedSource(record.source, record.bytes), field_(field), count_(count), bits_(bits) {}

  void WillRead(std::uint64_t /*offset*/, std::uint64_t /*bytes*/,
                ReadAhead& ahead) const override {
    if (ahead.IsFirstRangeOf(*this)) ahead.Add(upstream(), field_.start, field_.end - field_.start);
  }

 private:
  static constexpr std::size_t kBlockNumbers = 4096;

  absl::Status WrongCount() const {
    return DataLoss("the field at offset ", field_.start, " does not hold the ",
                    Counted(count_, "number"), " that the shape needs; the file is damaged");
  }

  // One pass that counts the numbers and notes where each block starts, after which any part can be
  // decoded.
  void IndexBlocks(std::span<std::uint64_t> numbers) {
    const std::scoped_lock lock(mutex_);
    if (!starts_.empty()) return;
    std::vector<RepeatedFieldReader::Position> starts;
    RepeatedFieldReader reader(upstream(), field_, {field_.start, field_.start});
    std::uint64_t count = 0;
    while (count == starts.size() * kBlockNumbers) {
      OrThrow(CheckInterruption());
      starts.push_back(reader.position());
      count += reader.Read(numbers);
    }
    if (count != count_) Throw(WrongCount());
    starts_ = std::move(starts);
  }

  // Writers extend a narrow number with zeros or with its sign. Any other high bits would be lost.
  void CheckFits(std::uint64_t number) const {
    const std::int64_t value =
        field_.is_int32 ? static_cast<std::int32_t>(number) : static_cast<std::int64_t>(number);
    if (value >> bits_ == 0 || value >> (bits_ - 1) == -1) return;
    Throw(DataLoss("the field at offset ", field_.start, " holds ", value,
                   ", which does not fit in ", bits_, " bits; the file is damaged"));
  }

  // `bytes` has room for a further 8.
  void Pack(std::span<const std::uint64_t> numbers, std::byte* bytes) const {
    std::size_t bit = 0;
    for (std::uint64_t number : numbers) {
      if (bits_ < 64) {
        CheckFits(number);
        number &= (std::uint64_t{1} << bits_) - 1;
      }
      if (bit % 8 != 0) number = number << bit % 8 | std::to_integer<std::uint64_t>(bytes[bit / 8]);
      std::memcpy(bytes + bit / 8, &number, sizeof(number));
      bit += bits_;
    }
  }

  void Decode(std::uint64_t offset, std::span<std::byte> out) {
    std::vector<std::uint64_t> numbers(std::min<std::uint64_t>(kBlockNumbers, count_ + 1));
    IndexBlocks(numbers);
    const std::size_t block_bytes = kBlockNumbers * bits_ / 8;
    std::vector<std::byte> bytes((numbers.size() + 1) * sizeof(std::uint64_t));

    std::uint64_t block = offset / block_bytes;
    RepeatedFieldReader reader(upstream(), field_, starts_[block]);
    for (offset %= block_bytes; !out.empty(); ++block, offset = 0) {
      const std::size_t count = reader.Read(numbers);
      if (count != std::min<std::uint64_t>(kBlockNumbers, count_ - block * kBlockNumbers))
        Throw(WrongCount());
      Pack(std::span(numbers).first(count), bytes.data());
      const std::size_t taken = std::min<std::uint64_t>(out.size(), block_bytes - offset);
      std::copy_n(&bytes[offset], taken, out.data());
      out = out.subspan(taken);
    }
  }

  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    return WithoutExceptions([&] { Decode(offset, out); });
  }

  RepeatedField field_;
  std::uint64_t count_;
  int bits_;
  ForkSafeMutex mutex_{&starts_};
  std::vector<RepeatedFieldReader::Position> starts_;
};

}  // namespace

void RepeatedField::Add(const WireField& field, WireType type) {
  if (field.type != WireType::length_delimited) WireReader::Expect(field, type);
  if (occurrences++ == 0) start = field.start;
  number = field.number;
  number_type = type;
  end = field.end;
  bytes += field.bytes();
}

Record WithNumbersOf(const RepeatedField& field, std::uint64_t count, int bits, Record record) {
  constexpr std::uint64_t kMaxVarintBytes = 10;
  const bool has_varints = field.number_type == WireType::varint;
  if (has_varints ? count > field.bytes || field.bytes > count * kMaxVarintBytes
                  : field.bytes != record.bytes) {
    ThrowInvalid("its shape needs ", Counted(count, "number"), ", but they are stored in ",
                 Counted(field.bytes, "byte"), "; the file is damaged");
  }
  if (count == 0 || (!has_varints && field.occurrences == 1)) {
    record.offset = field.end - field.bytes;
    return record;
  }
  auto source = std::make_shared<RepeatedFieldSource>(record, field, count, bits);
  return WithPayload(std::move(record), std::move(source));
}

}  // namespace loadcombine
