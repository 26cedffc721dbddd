// Values in memory as a model, so that they can be converted like any other.
#include <algorithm>
#include <set>

#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"
#include "serialize/save/save_inputs.h"

namespace loadcombine {
namespace {

// For Convert, which reads on one thread. `staging` is shared by all tensors of one save.
class DeviceTensorSource final : public ByteSource {
 public:
  DeviceTensorSource(const DenseTensor& tensor, Device device, Buffer& staging)
      : ByteSource("the values"), tensor_(tensor), device_(device), staging_(staging) {}

  std::optional<std::uint64_t> size() const override { return tensor_.nbytes(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= tensor_.nbytes()) return 0;
    const std::size_t count = std::min(out.size(), tensor_.nbytes() - offset);
    if (staging_.size() < count) {
      LC_ASSIGN_OR_RETURN(staging_, device_.AllocateStaging(count));
    }
    LC_RETURN_IF_ERROR(FetchToHost(device_, {tensor_.data() + offset, count}, staging_));
    std::copy_n(staging_.data(), count, out.data());
    return count;
  }

 private:
  const DenseTensor& tensor_;
  Device device_;
  Buffer& staging_;
};

absl::StatusOr<Record> RecordOfValue(const ValueRef& value, Device device, Buffer& staging) {
  const DenseTensor* const* held = std::get_if<const DenseTensor*>(&value);
  if (held == nullptr) return InvalidArgument("only a combined file can hold what is no tensor");
  if (*held == nullptr) return InvalidArgument("the tensor is not initialised");
  const DenseTensor& tensor = **held;
  LC_RETURN_IF_ERROR(CheckCanFetch(tensor, device));
  Record record{.bytes = tensor.nbytes(),
                .dtype = tensor.dtype(),
                .shape = tensor.shape(),
                .lod = tensor.lod()};
  if (tensor.place().is_cpu()) {
    record.source =
        OpenMemory({reinterpret_cast<const char*>(tensor.data()), tensor.nbytes()}, "the values");
  } else {
    record.source = std::make_shared<DeviceTensorSource>(tensor, device, staging);
  }
  return record;
}

absl::StatusOr<RecordList> IndexOfValues(std::span<const ValueRef> values,
                                         const SaveOptions& options, Buffer& staging) {
  if (!options.index || options.fp16 == Fp16::kLikePaddle || !options.overwrite) {
    return InvalidArgument(
        "only a combined file can be plain, have its integers cast, or refuse to overwrite");
  }
  const std::vector<std::optional<std::string>>& names = options.index->names;
  LC_RETURN_IF_ERROR(CheckNameCount(values.size(), options));
  LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRecords, values.size()));
  RecordList index;
  std::set<std::string> keys;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string key = names.empty() ? Cat(i) : names[i].value_or(Cat(i));
    if (!keys.insert(key).second) return InvalidArgument("two values are named ", Printable(key));
    absl::StatusOr<Record> record = RecordOfValue(values[i], options.device, staging);
    LC_RETURN_IF_ERROR(Annotate(Printable(key), record.status()));
    LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRank, record->shape.size()));
    record->number = i;
    record->name = key;
    index.records.push_back(*std::move(record));
  }
  return index;
}

}  // namespace

absl::Status SaveAnyFormat(std::span<const ValueRef> values, const std::filesystem::path& path,
                           const SaveOptions& options) {
  return WithoutExceptions([&]() -> absl::Status {
    if (OutputFormatFor(path) == OutputFormat::kCombined) return Save(values, path, options);
    Buffer staging;
    absl::StatusOr<RecordList> index = IndexOfValues(values, options, staging);
    LC_RETURN_IF_ERROR(Annotate(Printable(path.native()), index.status()));
    const Model model = WithRecords(*std::move(index), {.limits = options.limits});
    ConvertOptions converting{.metadata = options.index.value_or(Index()).metadata};
    if (options.fp16 == Fp16::kFloating) converting.dtype = DataType::kFloat16;
    return Convert(model, path, converting).status();
  });
}

}  // namespace loadcombine
