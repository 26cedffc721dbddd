#include "convert/write/output_path.h"

#include "convert/formats/format.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/atomic_file.h"
#include "serialize/io/file_type.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Writing to a path that cannot be examined reports the reason.
FileTree::Kind KindOf(const fs::path& path) {
  return LocalFiles().KindOf(path).value_or(FileTree::Kind::kAbsent);
}

// A file is replaced only by one of its own format.
absl::Status CheckNothingIsLost(const InputFile& old, const Format& format) {
  if (PackingOf(old.head))
    return InvalidArgument("this is an archive or a PyTorch checkpoint, which would be lost");
  if (ProgramFormatOf(old.head))
    return InvalidArgument("this is a model's program, which would be lost");
  LC_ASSIGN_OR_RETURN(const Format* found, RecognizeFormat(old));
  if (found == &format || found == &CombinedFormat()) return absl::OkStatus();
  return InvalidArgument("this is a checkpoint of another format, which would be lost");
}

absl::Status CheckTarget(const fs::path& out) {
  const FileTree::Kind kind = KindOf(out);
  if (kind == FileTree::Kind::kFolder || !out.has_filename())
    return InvalidArgument("this is a folder");
  if (kind == FileTree::Kind::kFile) {
    if (const auto source = OpenFile(out); source.ok()) {
      LC_RETURN_IF_ERROR(
          CheckNothingIsLost({*source, HeadOf(**source).value_or("")}, OutputFormatOf(out)));
    }
  } else if (KindOf(out.native() + ".pdiparams") == FileTree::Kind::kFile) {
    return InvalidArgument("this is the prefix of a model, which a file of that name would hide");
  }
  std::error_code ignored;
  if (fs::read_symlink(out, ignored).parent_path().filename() == "blobs")
    return InvalidArgument("this leads into a Hugging Face cache, whose files must not change");
  if (HasKnownSuffix(out) && &OutputFormatOf(out) == &CombinedFormat())
    return InvalidArgument("this suffix stands for another format");
  return absl::OkStatus();
}

}  // namespace

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

absl::StatusOr<OutputPath> ResolveOutput(const fs::path& in, const fs::path& out) {
  if (out == "-" || out == kStandardOutput)
    return OutputPath{.path = kStandardOutput, .is_stream = true};
  const absl::StatusOr<ModelFiles> files = FindModelFiles(in, LocalFiles(), {});
  if (absl::IsResourceExhausted(files.status())) return files.status();
  const fs::path parameters = files.value_or(ModelFiles()).parameters.value_or("");

  const bool names_the_input =
      in.lexically_normal() == out.lexically_normal() || IsSameFile(in, out);
  const fs::path path = names_the_input && !parameters.empty() ? parameters : out;
  if (const absl::Status status = CheckTarget(path); !status.ok()) {
    return InvalidArgument(
        Printable(path.native()), ": ", status.message(),
        "; name a file to write, such as model.pdiparams, model.safetensors or model.pdparams");
  }
  return OutputPath{path, IsSameFile(path, parameters), KindOf(path) == FileTree::Kind::kOther};
}

}  // namespace loadcombine
