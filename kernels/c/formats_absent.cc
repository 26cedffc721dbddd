// Stands in for formats.cc in a build without convert/.
#include "core/platform/paths.h"
#include "core/status.h"
#include "kernels/c/formats.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::c_api {

absl::StatusOr<Model> OpenInKnownFormat(const std::filesystem::path& path) {
  return OpenModel(path);
}

absl::StatusOr<Model> OpenInKnownFormat(const std::shared_ptr<ByteSource>& source) {
  return OpenModel(source);
}

absl::StatusOr<Model> RenamedBy(const std::string& /*table*/, const Model& /*model*/) {
  return Unsupported("renaming needs a library that is built with LOADCOMBINE_BUILD_CONVERT");
}

absl::Status SaveBySuffix(std::span<const ValueRef> values, const std::filesystem::path& path,
                          const SaveOptions& options) {
  if (path.extension() == ".safetensors" || path.extension() == ".pdparams") {
    return Unsupported(
        Printable(StringOf(path)),
        ": this format needs a library that is built with LOADCOMBINE_BUILD_CONVERT");
  }
  return Save(values, path, options);
}

}  // namespace loadcombine::c_api
