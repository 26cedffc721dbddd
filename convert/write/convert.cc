// The steps before the writing, each of which makes one model from another.
#include "loadcombine/convert/convert.h"

#include <sys/stat.h>

#include "convert/transform/reindex.h"
#include "convert/write/attachment.h"
#include "convert/write/program_fit.h"
#include "convert/write/rewrite.h"
#include "convert/write/written_dtype.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::Status CheckOptions(const ConvertOptions& options, OutputFormat format) {
  if (options.dtype && !IsFloating(*options.dtype)) {
    return InvalidArgument("tensors can be cast only to a floating type, not to ",
                           NameOf(*options.dtype));
  }
  if (!options.dtype && !options.keep_dtype.empty())
    return InvalidArgument("tensors can be kept from a cast only if a dtype is given");
  if (format != OutputFormat::kCombined && (!options.indexed || !options.vocabs.empty())) {
    return InvalidArgument("only a combined file can be plain, or hold a vocabulary");
  }
  if ((format != OutputFormat::kCombined || !options.indexed) && !options.attachments.empty())
    return InvalidArgument("only an indexed combined file can hold a tokenizer");
  if ((!options.indexed || format == OutputFormat::kPdparams) && !options.metadata.empty()) {
    return InvalidArgument(options.indexed ? "a .pdparams" : "a plain",
                           " file cannot hold metadata");
  }
  return absl::OkStatus();
}

// Only a pickle's tensors are read, so only those would be left of it.
absl::Status CheckIsNotOwnPickle(const Model& model, const fs::path& path) {
  if (FormatOf(model, {}) != "pdparams" && FormatOf(model, {}) != "torch") return absl::OkStatus();
  for (const ModelPart& part : model.parts) {
    const std::optional<FileRegion> file = part.source->file_region();
    struct stat read = {}, written = {};
    if (file && fstat(file->descriptor, &read) == 0 && stat(path.c_str(), &written) == 0 &&
        read.st_dev == written.st_dev && read.st_ino == written.st_ino) {
      return InvalidArgument(Printable(path.native()),
                             ": a pickle can hold more than tensors, which would be lost; write to "
                             "another file");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckKeepsTagger(const Model& model, OutputFormat format,
                              const ConvertOptions& options) {
  if (!InfoOf(model).needs_index) return absl::OkStatus();
  if (format == OutputFormat::kCombined && options.indexed && !options.rename)
    return absl::OkStatus();
  return InvalidArgument("a tagger is exported as an indexed combined file, under its own names");
}

absl::StatusOr<Model> WithWiderElementsFirst(Model model, const ConvertOptions& options) {
  const auto width = [&](const Record& record) {
    return SizeOf(WrittenDtype(KeyOf(record), record.dtype, options));
  };
  return Reindexed(std::move(model), [&](RecordList& index) {
    std::stable_sort(index.records.begin(), index.records.end(),
                     [&](const Record& a, const Record& b) { return width(a) > width(b); });
    return absl::OkStatus();
  });
}

absl::StatusOr<Converted> PrepareAndRewrite(Model model, const fs::path& path,
                                            const ConvertOptions& options) {
  const OutputFormat format = OutputFormatFor(path);
  LC_RETURN_IF_ERROR(CheckOptions(options, format));
  LC_RETURN_IF_ERROR(CheckIsNotOwnPickle(model, path));
  LC_RETURN_IF_ERROR(CheckKeepsTagger(model, format, options));
  model.warnings.clear();  // The caller has seen them.
  for (ModelPart& part : model.parts) {
    if (part.expected) AcceptWhatIsCastBack(*part.expected, options);
  }
  std::vector<Change> changes;
  if (options.rename) {
    LC_ASSIGN_OR_RETURN(Renamed renamed, Rename(model, *options.rename));
    model = std::move(renamed.model);
    changes = std::move(renamed.changes);
  }
  LC_ASSIGN_OR_RETURN(const std::optional<fs::path> program, ProgramToFit(model, path, options));
  if (program) {
    LC_ASSIGN_OR_RETURN(model, ArrangedFor(*program, std::move(model), options));
  } else if (format == OutputFormat::kCombined) {
    LC_RETURN_IF_ERROR(CheckOwnProgram(model, options, model.warnings));
  }
  if (!options.attachments.empty()) {
    LC_ASSIGN_OR_RETURN(model, WithAttachments(std::move(model), options.attachments));
  }
  if (format == OutputFormat::kSafetensors) {
    LC_ASSIGN_OR_RETURN(model, WithWiderElementsFirst(std::move(model), options));
  }

  LC_ASSIGN_OR_RETURN(Converted converted, Rewrite(model, path, options));
  converted.changes = std::move(changes);
  converted.program = program;
  converted.warnings.insert(converted.warnings.begin(), model.warnings.begin(),
                            model.warnings.end());
  return converted;
}

}  // namespace

OutputFormat OutputFormatFor(const fs::path& path) {
  if (path.extension() == ".safetensors") return OutputFormat::kSafetensors;
  return path.extension() == ".pdparams" ? OutputFormat::kPdparams : OutputFormat::kCombined;
}

absl::StatusOr<Converted> Convert(const Model& model, const fs::path& path,
                                  const ConvertOptions& options) {
  return WithoutExceptions([&] { return PrepareAndRewrite(model, path, options); });
}

}  // namespace loadcombine
