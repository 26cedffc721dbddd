#include "loadcombine/serialize/save.h"

#include <algorithm>

#include "core/cast/cast.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/record_codec.h"
#include "serialize/io/atomic_file.h"
#include "serialize/save/record_writer.h"
#include "serialize/save/save_inputs.h"

namespace loadcombine {
namespace {

// A value that has passed every check of its own.
struct ReadyRecord {
  Record header;
  std::string entries;  // Of a vocabulary.
  const DenseTensor* tensor = nullptr;
  std::optional<Conversion> conversion;
};

absl::StatusOr<ReadyRecord> Prepare(const DenseTensor& tensor, const SaveOptions& options) {
  LC_RETURN_IF_ERROR(CheckCanFetch(tensor, options.device));
  LC_ASSIGN_OR_RETURN(const Conversion conversion, Conversion::For(tensor.dtype(), options.fp16));
  const Record header{.bytes = tensor.numel() * conversion.to_size(),
                      .dtype = conversion.to(),
                      .shape = tensor.shape(),
                      .lod = tensor.lod()};
  return ReadyRecord{header, {}, &tensor, conversion};
}

absl::StatusOr<ReadyRecord> Prepare(const SelectedRows& selected, const SaveOptions& options) {
  LC_RETURN_IF_ERROR(CheckRows(selected.rows.size(), selected.value.shape()));
  LC_ASSIGN_OR_RETURN(ReadyRecord record, Prepare(selected.value, options));
  record.header.kind = RecordKind::kSelectedRows;
  record.header.rows = selected.rows;
  record.header.height = selected.height;
  return record;
}

absl::StatusOr<ReadyRecord> Prepare(const Vocab& vocab, const SaveOptions& options) {
  LC_ASSIGN_OR_RETURN(std::string entries, EncodeVocabEntries(vocab, options.limits));
  return ReadyRecord{HeaderOf(vocab, entries), std::move(entries)};
}

absl::StatusOr<std::vector<ReadyRecord>> PrepareAll(std::span<const ValueRef> values,
                                                    const SaveOptions& options) {
  LC_RETURN_IF_ERROR(CheckNameCount(values.size(), options));
  const bool has_names = options.index && !options.index->names.empty();
  std::vector<ReadyRecord> records;
  records.reserve(values.size());
  for (const ValueRef& value : values) {
    absl::StatusOr<ReadyRecord> record = std::visit(
        [&](const auto* held) {
          return held == nullptr ? InvalidArgument("the pointer is null") : Prepare(*held, options);
        },
        value);
    if (!record.ok()) return Annotate(Cat("input ", records.size()), record.status());
    if (has_names) record->header.name = options.index->names[records.size()];
    records.push_back(*std::move(record));
  }
  return records;
}

// Fetches and casts in slices, so that no tensor is ever held twice.
class Saver {
 public:
  Saver(const SaveOptions& options, ByteSink& sink)
      : device_(options.device),
        writer_(sink, options.index ? std::optional(options.index->metadata) : std::nullopt,
                options.limits) {}

  absl::Status Write(std::span<const ReadyRecord> records) {
    for (const ReadyRecord& record : records) {
      LC_RETURN_IF_ERROR(writer_.Begin(record.header));
      LC_RETURN_IF_ERROR(record.conversion
                             ? WritePayload(*record.tensor, *record.conversion)
                             : writer_.Append(std::as_bytes(std::span(record.entries))));
    }
    return writer_.Finish();
  }

 private:
  static constexpr std::size_t kSliceBytes = 4 << 20;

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
      LC_RETURN_IF_ERROR(writer_.Append(slice));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<const std::byte>> Fetch(std::span<const std::byte> on_device) {
    if (staging_.data() == nullptr) {
      LC_ASSIGN_OR_RETURN(staging_, device_.AllocateStaging(kSliceBytes));
    }
    LC_RETURN_IF_ERROR(FetchToHost(device_, on_device, staging_));
    return std::span<const std::byte>(staging_.data(), on_device.size());
  }

  Device device_;
  RecordWriter writer_;
  Buffer staging_;
  std::vector<std::byte> cast_;
};

std::uint64_t PayloadBytesOf(std::span<const ReadyRecord> records) {
  std::uint64_t bytes = 0;
  for (const ReadyRecord& record : records) bytes += record.header.bytes;
  return bytes;
}

}  // namespace

absl::Status CheckNameCount(std::size_t values, const SaveOptions& options) {
  const std::size_t names = options.index ? options.index->names.size() : 0;
  if (names == 0 || names == values) return absl::OkStatus();
  return InvalidArgument("there are ", Counted(names, "name"), " for ", Counted(values, "value"));
}

absl::Status CheckCanFetch(const DenseTensor& tensor, const Device& device) {
  if (!tensor.initialized()) return InvalidArgument("the tensor is not initialised");
  if (!tensor.place().is_cpu() && tensor.place() != device.GetPlace()) {
    return InvalidArgument("the tensor is on ", ToString(tensor.place()),
                           " but the context is for ", ToString(device.GetPlace()));
  }
  return absl::OkStatus();
}

absl::Status FetchToHost(const Device& device, std::span<const std::byte> on_device,
                         Buffer& staging) {
  absl::Status status = device.CopyToHost(staging.data(), on_device.data(), on_device.size());
  status.Update(device.Wait());
  return status;
}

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
    file.Reserve(PayloadBytesOf(records));
    LC_RETURN_IF_ERROR(Saver(options, file).Write(records));
    return file.Commit();
  });
  return WithoutExceptions(
      [&] { return status.ok() ? status : Annotate(Printable(path.native()), status); });
}

absl::StatusOr<std::string> SaveToMemory(std::span<const ValueRef> values,
                                         const SaveOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    LC_ASSIGN_OR_RETURN(const std::vector<ReadyRecord> records, PrepareAll(values, options));
    // Room for usual headers, so that the string is not copied as it grows.
    const std::uint64_t payload = PayloadBytesOf(records);
    StringSink sink;
    sink.file.reserve(256 * records.size() + payload + payload / 1024);
    LC_RETURN_IF_ERROR(Saver(options, sink).Write(records));
    return std::move(sink.file);
  });
}

}  // namespace loadcombine
