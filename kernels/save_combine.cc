#include "loadcombine/kernels/save_combine.h"

#include "core/platform/publisher.h"
#include "core/status.h"
#include "loadcombine/serialize/save.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/save/write_values.h"

namespace loadcombine::internal {
namespace {

std::optional<ValueRef> ValueOf(const Input& input) {
  if (const auto* tensor = std::get_if<const DenseTensor*>(&input)) return *tensor;
  const ExtendedTensor* extended = std::get<const ExtendedTensor*>(input);
  if (const auto* vocab = dynamic_cast<const Vocab*>(extended)) return vocab;
  if (const auto* raw = dynamic_cast<const RawTensor*>(extended)) {
    if (const auto* vocab = raw->Get<Vocab>()) return vocab;
    if (const auto* tensor = raw->Get<DenseTensor>()) return tensor;
  }
  return std::nullopt;
}

}  // namespace

absl::Status SaveCombine(const Device& device, ListView<Input> x, const std::string& file_path,
                         bool overwrite, bool save_as_fp16, bool save_to_memory,
                         ExtendedTensor* out) {
  return WithoutExceptions([&]() -> absl::Status {
    std::vector<ValueRef> values;
    while (values.size() < x.size()) {
      const std::optional<ValueRef> value = ValueOf(x[values.size()]);
      if (!value) return InvalidArgument("input ", values.size(), " holds no DenseTensor or Vocab");
      values.push_back(*value);
    }
    const SaveOptions options{.device = device,
                              .fp16 = save_as_fp16 ? Fp16::kLikePaddle : Fp16::kOff,
                              .overwrite = overwrite};
    if (!save_to_memory) return WriteValues(values, file_path, options);

    if (!overwrite) LC_RETURN_IF_ERROR(Annotate(Printable(file_path), RequireAbsent(file_path)));
    auto* raw = dynamic_cast<RawTensor*>(out);
    if (raw == nullptr) return InvalidArgument("save_to_memory needs a RawTensor as its output");
    RawTensor result;
    LC_ASSIGN_OR_RETURN(*result.GetMutable<std::string>(), SaveToMemory(values, options));
    *raw = std::move(result);
    return absl::OkStatus();
  });
}

}  // namespace loadcombine::internal
