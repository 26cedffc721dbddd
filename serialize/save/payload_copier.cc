#include "serialize/save/payload_copier.h"

#include <algorithm>
#include <memory>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/record_codec.h"

namespace loadcombine {
namespace {

constexpr const char* kValuesName = "the values";

// The bytes of a tensor on a device. All the tensors of one save share `staging`.
class DeviceTensorSource final : public ByteSource {
 public:
  DeviceTensorSource(const DenseTensor& tensor, Device device, std::shared_ptr<Buffer> staging)
      : ByteSource(kValuesName), tensor_(tensor), device_(device), staging_(std::move(staging)) {}

  std::optional<std::uint64_t> size() const override { return tensor_.nbytes(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= tensor_.nbytes()) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), tensor_.nbytes() - offset);
    LC_ASSIGN_OR_RETURN(const std::span<const std::byte> staged, Stage(offset, count));
    std::copy(staged.begin(), staged.end(), out.begin());
    return count;
  }

  // Copies a range to the staging memory. No copy is in flight afterwards, even if it fails.
  absl::StatusOr<std::span<const std::byte>> Stage(std::uint64_t offset, std::size_t bytes) {
    if (staging_->size() < bytes) {
      LC_ASSIGN_OR_RETURN(
          *staging_, device_.AllocateStaging(std::max(bytes, PayloadCopier::kDefaultSliceBytes)));
    }
    absl::Status status = device_.CopyToHost(staging_->data(), tensor_.data() + offset, bytes);
    status.Update(device_.Wait());
    if (!status.ok()) return status;
    return std::span<const std::byte>(staging_->data(), bytes);
  }

 private:
  const DenseTensor& tensor_;
  Device device_;
  std::shared_ptr<Buffer> staging_;
};

// Visits a ValueRef, checks the value, and makes its record.
struct RecordOfValue {
  template <typename T>
  absl::StatusOr<Record> operator()(const T* value) const {
    return value == nullptr ? InvalidArgument("the pointer is null") : Make(*value);
  }

  absl::StatusOr<Record> Make(const DenseTensor& tensor) const {
    if (!tensor.initialized()) return InvalidArgument("the tensor is not initialised");
    Record record{.bytes = tensor.nbytes(),
                  .dtype = tensor.dtype(),
                  .shape = tensor.shape(),
                  .lod = tensor.lod()};
    if (tensor.place().is_cpu()) {
      record.source =
          OpenMemory({reinterpret_cast<const char*>(tensor.data()), tensor.nbytes()}, kValuesName);
    } else if (tensor.place() == options.device.GetPlace()) {
      record.source = std::make_shared<DeviceTensorSource>(tensor, options.device, staging);
    } else {
      return InvalidArgument("the tensor is on ", ToString(tensor.place()),
                             " but the context is for ", ToString(options.device.GetPlace()));
    }
    return record;
  }

  absl::StatusOr<Record> Make(const SelectedRows& selected) const {
    LC_RETURN_IF_ERROR(CheckRows(selected.rows.size(), selected.value.shape()));
    LC_ASSIGN_OR_RETURN(Record record, Make(selected.value));
    record.kind = RecordKind::kSelectedRows;
    record.rows = selected.rows;
    record.height = selected.height;
    return record;
  }

  absl::StatusOr<Record> Make(const Vocab& vocab) const {
    LC_ASSIGN_OR_RETURN(std::string entries, EncodeVocabEntries(vocab, options.limits));
    Record record = HeaderOf(vocab, entries);
    record.source = OwnMemory(std::move(entries), kValuesName);
    return record;
  }

  const SaveOptions& options;
  std::shared_ptr<Buffer> staging = std::make_shared<Buffer>();
};

}  // namespace

absl::StatusOr<std::vector<Record>> RecordsOfValues(std::span<const ValueRef> values,
                                                    const SaveOptions& options) {
  const std::size_t names = options.index ? options.index->names.size() : 0;
  if (names != 0 && names != values.size()) {
    return InvalidArgument("there are ", Counted(names, "name"), " for ",
                           Counted(values.size(), "value"));
  }

  const RecordOfValue record_of{options};
  std::vector<Record> records;
  records.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::optional<std::string> name = names == 0 ? std::nullopt : options.index->names[i];
    absl::StatusOr<Record> record = std::visit(record_of, values[i]);
    if (!record.ok()) {
      return Annotate(Cat("input ", i, name ? Cat(" (", Printable(*name), ")") : ""),
                      record.status());
    }
    record->number = i;
    record->name = std::move(name);
    records.push_back(*std::move(record));
  }
  return records;
}

Record HeaderAfterCast(Record record, DataType dtype) {
  record.source = nullptr;
  record.seal = nullptr;
  if (dtype != record.dtype) record.bytes = record.bytes / SizeOf(record.dtype) * SizeOf(dtype);
  record.dtype = dtype;
  return record;
}

std::string OverflowWarning(const Record& record, std::uint64_t count, DataType dtype) {
  return Cat(Describe(record), ": ", Counted(count, "value"), " overflowed ", NameOf(dtype),
             " and became ", dtype == DataType::kFloat8E4M3FN ? "NaN" : "infinity");
}

absl::StatusOr<std::uint64_t> PayloadCopier::Copy(const Record& record,
                                                  const Conversion& conversion, Append append) {
  std::uint64_t overflows = 0;
  for (std::uint64_t done = 0; done < record.bytes; done += slice_bytes_) {
    const std::size_t bytes = std::min<std::uint64_t>(slice_bytes_, record.bytes - done);
    LC_RETURN_IF_ERROR(progress_.BeginSlice(bytes));
    LC_ASSIGN_OR_RETURN(std::span<const std::byte> slice, Read(record, done, bytes));
    if (!conversion.is_copy()) {
      overflows += Cast(slice, conversion);
      slice = cast_;
    }
    LC_RETURN_IF_ERROR(append(slice));
  }
  return overflows;
}

// In pieces, so that overflows are counted while the output is still in the cache.
std::uint64_t PayloadCopier::Cast(std::span<const std::byte> slice, const Conversion& conversion) {
  constexpr std::size_t kPieceBytes = 64 << 10;
  cast_.resize(conversion.OutputBytes(slice.size()));
  std::uint64_t overflows = 0;
  for (std::size_t at = 0; at < slice.size(); at += kPieceBytes) {
    const std::size_t count = std::min(kPieceBytes, slice.size() - at) / conversion.from_size();
    overflows += conversion.Apply(&slice[at], &cast_[conversion.OutputBytes(at)], count);
  }
  return overflows;
}

absl::StatusOr<std::span<const std::byte>> PayloadCopier::Read(const Record& record,
                                                               std::uint64_t offset,
                                                               std::size_t bytes) {
  const std::byte* memory = record.source->memory();
  if (memory != nullptr && !record.seal) return std::span(memory + record.offset + offset, bytes);
  if (auto* on_device = dynamic_cast<DeviceTensorSource*>(record.source.get()))
    return on_device->Stage(record.offset + offset, bytes);

  stored_.resize(slice_bytes_);
  const std::span<std::byte> slice(stored_.data(), bytes);
  LC_RETURN_IF_ERROR(reader_.Read(record, offset, slice));
  return slice;
}

}  // namespace loadcombine
