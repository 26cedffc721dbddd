#include "convert/write/output_path.h"

#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "serialize/io/atomic_file.h"
#include "serialize/model/model_files.h"

namespace loadcombine {

namespace fs = std::filesystem;

absl::StatusOr<OutputPath> ResolveOutput(const fs::path& in, const fs::path& out) {
  if (out == "-" || out == kStandardOutput)
    return OutputPath{.path = kStandardOutput, .is_stream = true};
  const absl::StatusOr<ModelFiles> files = FindModelFiles(in, LocalFiles(), {});
  if (absl::IsResourceExhausted(files.status())) return files.status();
  const fs::path parameters = files.value_or(ModelFiles()).parameters.value_or("");

  const bool names_the_input =
      in.lexically_normal() == out.lexically_normal() || IsSameFile(in, out);
  const fs::path path = names_the_input && !parameters.empty() ? parameters : out;
  // Writing to a path that cannot be examined reports the reason.
  const bool is_stream = KindOfPath(path).value_or(PathKind::kAbsent) == PathKind::kOther;
  return OutputPath{path, IsSameFile(path, parameters), is_stream};
}

}  // namespace loadcombine
