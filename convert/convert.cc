// The steps before the writing, each of which makes one model from another.
#include "loadcombine/convert/convert.h"

#include <sys/stat.h>

#include <algorithm>

#include "convert/checkpoint/writers.h"
#include "convert/program_fit.h"
#include "convert/reindex.h"
#include "convert/rewrite.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/memory_source.h"
#include "serialize/record_writer.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::Status CheckOptions(const ConvertOptions& options, OutputFormat format) {
  if (options.dtype && !IsFloating(*options.dtype)) {
    return InvalidArgument("tensors can be cast only to a floating type, not to ",
                           NameOf(*options.dtype));
  }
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
  if (!model.index || model.index->format != "pdparams") return absl::OkStatus();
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
  if (!model.index || model.index->format != "tagger") return absl::OkStatus();
  if (format == OutputFormat::kCombined && options.indexed && !options.rename)
    return absl::OkStatus();
  return InvalidArgument("a tagger is exported as an indexed combined file, under its own names");
}

// Every attachment has settings, which tells its records from a model's that only share a prefix.
absl::Status Attach(const Attachment& attachment, ReadyIndex& index) {
  const auto is_in_the_way = [&](const Record& record) {
    return record.name && record.name->starts_with(attachment.prefix);
  };
  const auto first = std::ranges::find_if(index.records, is_in_the_way);
  if (first != index.records.end() &&
      std::ranges::count(index.records, attachment.prefix + "settings", KeyOf) == 0) {
    return InvalidArgument("its own ", Printable(KeyOf(*first)), " starts with \"",
                           attachment.prefix, "\", which is needed; rename it");
  }
  std::erase_if(index.records, is_in_the_way);
  index.records.insert(index.records.end(), attachment.records.begin(), attachment.records.end());
  return absl::OkStatus();
}

absl::StatusOr<Model> WithAttachments(Model model, std::span<const Attachment> attachments) {
  return Reindexed(std::move(model), [&](ReadyIndex& index) {
    for (const Attachment& each : attachments) LC_RETURN_IF_ERROR(Attach(each, index));
    return absl::OkStatus();
  });
}

// The obvious slip is to name the model, or the vocabulary, that the attachment came from.
absl::Status CheckHoldsOnly(const std::string& prefix, const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kFile) return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, OpenFile(path));
  const absl::StatusOr<std::vector<Record>> records = BuildIndex({.parts = {{file}}});
  const auto is_replaced = [&](const Record& record) { return KeyOf(record).starts_with(prefix); };
  if (file->size() == 0 || (records.ok() && std::ranges::all_of(*records, is_replaced)))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat(file->name(),
          ": this holds something else, which would be lost; name a new file, or add "
          "to a model with `convert --tokenizer`"));
}

absl::StatusOr<Converted> PrepareAndRewrite(Model model, const fs::path& path,
                                            const ConvertOptions& options) {
  const OutputFormat format = OutputFormatFor(path);
  LC_RETURN_IF_ERROR(CheckOptions(options, format));
  LC_RETURN_IF_ERROR(CheckIsNotOwnPickle(model, path));
  LC_RETURN_IF_ERROR(CheckKeepsTagger(model, format, options));
  model.warnings.clear();  // The caller has seen them.
  for (ModelPart& part : model.parts) {
    if (part.expected) AcceptWhatIsCastBack(*part.expected, options.dtype);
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
    LC_ASSIGN_OR_RETURN(model, Reindexed(model, [&](ReadyIndex& index) {
                          SortForSafetensors(index.records, options.dtype);
                          return absl::OkStatus();
                        }));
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

absl::Status SaveAttachment(Attachment attachment, const fs::path& path) {
  return WithoutExceptions([&] {
    LC_RETURN_IF_ERROR(CheckHoldsOnly(attachment.prefix, path));
    ConvertOptions options;
    options.attachments.push_back(std::move(attachment));
    return Convert({.index = std::make_shared<ReadyIndex>()}, path, options).status();
  });
}

absl::StatusOr<std::string> AttachmentToMemory(const Attachment& attachment) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    StringSink sink;
    RecordWriter writer(sink, Metadata(), Limits());
    for (const Record& record : attachment.records) {
      LC_ASSIGN_OR_RETURN(const std::string bytes, ReadWhole(record.source, Limits()));
      LC_RETURN_IF_ERROR(writer.Begin(record));
      LC_RETURN_IF_ERROR(writer.Append(std::as_bytes(std::span(bytes))));
    }
    LC_RETURN_IF_ERROR(writer.Finish());
    return std::move(sink.file);
  });
}

}  // namespace loadcombine
