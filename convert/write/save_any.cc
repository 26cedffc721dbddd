// Values in memory as a model, so that they can be converted like any other.
#include <set>

#include "convert/formats/format.h"
#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"
#include "serialize/save/payload_copier.h"

namespace loadcombine {
namespace {

absl::StatusOr<RecordList> IndexOfValues(std::span<const ValueRef> values,
                                         const SaveOptions& options) {
  if (!options.index || options.fp16 == Fp16::kLikePaddle || !options.overwrite) {
    return InvalidArgument(
        "only a combined file can be plain, have its integers cast, or refuse to overwrite");
  }
  LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRecords, values.size()));
  RecordList index;
  LC_ASSIGN_OR_RETURN(index.records, RecordsOfValues(values, options));

  std::set<std::string> keys;
  for (Record& record : index.records) {
    const std::string key = KeyOf(record);
    if (!keys.insert(key).second) return InvalidArgument("two values are named ", Printable(key));
    if (record.kind != RecordKind::kDense)
      return InvalidArgument(Printable(key),
                             ": only a combined file can hold a value that is not a tensor");
    LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRank, record.shape.size()));
    record.name = key;
  }
  return index;
}

}  // namespace

absl::Status SaveAnyFormat(std::span<const ValueRef> values, const std::filesystem::path& path,
                           const SaveOptions& options) {
  return WithoutExceptions([&]() -> absl::Status {
    if (&OutputFormatOf(path) == &CombinedFormat()) return Save(values, path, options);
    absl::StatusOr<RecordList> index = IndexOfValues(values, options);
    LC_RETURN_IF_ERROR(Annotate(Printable(path.native()), index.status()));
    const Model model = WithRecords(*std::move(index), {.limits = options.limits});
    ConvertOptions converting{.metadata = options.index.value_or(Index()).metadata};
    if (options.fp16 == Fp16::kFloating) converting.dtype = DataType::kFloat16;
    return Convert(model, path, converting).status();
  });
}

}  // namespace loadcombine
