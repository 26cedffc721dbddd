#include "kernels/c/formats.h"

#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/convert/open.h"

namespace loadcombine::c_api {

absl::StatusOr<Model> OpenInKnownFormat(const std::filesystem::path& path) {
  return OpenAnyModel(path);
}

absl::StatusOr<Model> OpenInKnownFormat(const std::shared_ptr<ByteSource>& source) {
  return OpenAnyModel(source);
}

absl::StatusOr<Model> RenamedBy(const std::string& table, const Model& model) {
  LC_ASSIGN_OR_RETURN(Renamed renamed, Rename(model, {table}));
  return std::move(renamed.model);
}

absl::Status SaveBySuffix(std::span<const ValueRef> values, const std::filesystem::path& path,
                          const SaveOptions& options) {
  return SaveAnyFormat(values, path, options);
}

}  // namespace loadcombine::c_api
