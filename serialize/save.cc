#include "loadcombine/serialize/save.h"

#include <absl/functional/function_ref.h>

#include <algorithm>

#include "core/cast.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/atomic_file.h"
#include "serialize/record_codec.h"

namespace loadcombine {
namespace {

using Sink = absl::FunctionRef<absl::Status(std::span<const std::byte>)>;

// A record that has passed every check, so that only the writing can still fail.
struct ReadyRecord {
  std::string header;  // The whole record, for a vocabulary.
  const DenseTensor* tensor = nullptr;
  std::optional<Conversion> conversion;
};

template <typename Holder>
absl::StatusOr<ReadyRecord> PrepareTensor(const Holder& holder, const DenseTensor& tensor,
                                          const SaveOptions& options) {
  if (!tensor.initialized()) return InvalidArgument("the tensor is not initialised");
  if (!tensor.place().is_cpu() && tensor.place() != options.device.GetPlace()) {
    return InvalidArgument("the tensor is on ", ToString(tensor.place()),
                           " but the context is for ", ToString(options.device.GetPlace()));
  }
  LC_ASSIGN_OR_RETURN(const Conversion conversion, Conversion::For(tensor.dtype(), options.fp16));
  return ReadyRecord{EncodeHeader(holder, conversion.to()), &tensor, conversion};
}

absl::StatusOr<ReadyRecord> Prepare(const ValueRef& value, bool alone, const SaveOptions& options) {
  if (std::visit([](const auto* pointer) { return pointer == nullptr; }, value)) {
    return InvalidArgument("the pointer is null");
  }
  if (const auto* tensor = std::get_if<const DenseTensor*>(&value)) {
    return PrepareTensor(**tensor, **tensor, options);
  }
  if (const auto* selected = std::get_if<const SelectedRows*>(&value)) {
    if (!alone) return InvalidArgument("a SelectedRows needs a file of its own");
    LC_RETURN_IF_ERROR(CheckRows((*selected)->rows.size(), (*selected)->value.shape()));
    return PrepareTensor(**selected, (*selected)->value, options);
  }
  LC_ASSIGN_OR_RETURN(std::string record, EncodeVocab(*std::get<const Vocab*>(value)));
  return ReadyRecord{std::move(record), nullptr, std::nullopt};
}

absl::StatusOr<std::vector<ReadyRecord>> PrepareAll(std::span<const ValueRef> values,
                                                    const SaveOptions& options) {
  std::vector<ReadyRecord> records;
  records.reserve(values.size());
  for (const ValueRef& value : values) {
    absl::StatusOr<ReadyRecord> record = Prepare(value, values.size() == 1, options);
    if (!record.ok()) return Within(Cat("input ", records.size()), record.status());
    records.push_back(*std::move(record));
  }
  return records;
}

// Fetches and casts in slices, so that no tensor is ever held twice.
class RecordWriter {
 public:
  RecordWriter(const Device& device, Sink sink) : device_(device), sink_(sink) {}

  absl::Status Write(std::span<const ReadyRecord> records) {
    for (const ReadyRecord& record : records) {
      LC_RETURN_IF_ERROR(sink_(std::as_bytes(std::span(record.header))));
      if (record.conversion) LC_RETURN_IF_ERROR(WritePayload(*record.tensor, *record.conversion));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr std::size_t kSliceBytes = 1 << 20;

  absl::Status WritePayload(const DenseTensor& tensor, const Conversion& conversion) {
    for (std::size_t done = 0; done < tensor.nbytes(); done += kSliceBytes) {
      std::span<const std::byte> slice(tensor.data() + done,
                                       std::min(kSliceBytes, tensor.nbytes() - done));
      if (!tensor.place().is_cpu()) {
        LC_ASSIGN_OR_RETURN(slice, Fetch(slice));
      }
      if (!conversion.is_copy()) {
        const std::size_t count = slice.size() / conversion.from_size();
        cast_.resize(count * conversion.to_size());
        conversion.Apply(slice.data(), cast_.data(), count);
        slice = cast_;
      }
      LC_RETURN_IF_ERROR(sink_(slice));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<const std::byte>> Fetch(std::span<const std::byte> on_device) {
    if (staging_.data() == nullptr) {
      LC_ASSIGN_OR_RETURN(staging_, device_.AllocateStaging(kSliceBytes));
    }
    absl::Status status = device_.CopyToHost(staging_.data(), on_device.data(), on_device.size());
    status.Update(device_.Wait());
    LC_RETURN_IF_ERROR(status);
    return std::span<const std::byte>(staging_.data(), on_device.size());
  }

  Device device_;
  Sink sink_;
  Buffer staging_;
  std::vector<std::byte> cast_;
};

}  // namespace

std::vector<ValueRef> RefsTo(std::span<const Value> values) {
  std::vector<ValueRef> refs;
  for (const Value& value : values) {
    refs.push_back(std::visit([](const auto& held) { return ValueRef(&held); }, value));
  }
  return refs;
}

absl::Status Save(std::span<const ValueRef> values, const std::filesystem::path& path,
                  const SaveOptions& options) {
  const absl::Status status = WithoutExceptions([&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(const std::vector<ReadyRecord> records, PrepareAll(values, options));
    AtomicFile file(options.overwrite, options.sync);
    LC_RETURN_IF_ERROR(file.Open(path));
    const auto append = [&](std::span<const std::byte> bytes) { return file.Append(bytes); };
    LC_RETURN_IF_ERROR(RecordWriter(options.device, append).Write(records));
    return file.Commit();
  });
  return status.ok() ? status : Within(Printable(path.native()), status);
}

absl::StatusOr<std::string> SaveToMemory(std::span<const ValueRef> values,
                                         const SaveOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    LC_ASSIGN_OR_RETURN(const std::vector<ReadyRecord> records, PrepareAll(values, options));
    std::size_t size = 0;
    for (const ReadyRecord& record : records) {
      size += record.header.size();
      if (record.conversion) size += record.tensor->numel() * record.conversion->to_size();
    }
    std::string file;
    file.reserve(size);
    const auto append = [&](std::span<const std::byte> bytes) {
      file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return absl::OkStatus();
    };
    LC_RETURN_IF_ERROR(RecordWriter(options.device, append).Write(records));
    return file;
  });
}

}  // namespace loadcombine
