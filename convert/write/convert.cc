// The steps before the writing, each of which makes one model from another.
#include "loadcombine/convert/convert.h"

#include "convert/formats/format.h"
#include "convert/transform/layer_names.h"
#include "convert/transform/reindex.h"
#include "convert/write/attachment.h"
#include "convert/write/guards.h"
#include "convert/write/program_fit.h"
#include "convert/write/rewrite.h"
#include "core/interruption.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::Status CheckFormatCanHold(const Format& format, const ModelInfo& info,
                                const ConvertOptions& options) {
  const bool is_indexed = format.holds_any_record && options.indexed;
  if (!format.holds_any_record && !options.indexed)
    return InvalidArgument("a ", format.name,
                           " file has no plain form; only a combined file can be plain");
  if (!format.holds_any_record && !options.vocabs.empty())
    return InvalidArgument("a ", format.name,
                           " file cannot hold a vocabulary; only a combined file can");
  if (!is_indexed && !options.attachments.empty())
    return InvalidArgument("only an indexed combined file can hold a tokenizer");
  if (!options.metadata.empty() && !(format.holds_metadata && options.indexed))
    return InvalidArgument("a ", options.indexed ? Cat(".", format.name) : "plain",
                           " file cannot hold metadata");
  if (info.needs_index && (!is_indexed || options.rename))
    return InvalidArgument("a ", info.format,
                           " is exported as an indexed combined file, under its own names");
  return absl::OkStatus();
}

absl::StatusOr<Model> WithWiderElementsFirst(Model model, const ConvertOptions& options) {
  LC_ASSIGN_OR_RETURN(CastRules rules, CastRulesOf(options));
  return Reindexed(std::move(model), [&](RecordList& index) -> absl::Status {
    std::map<std::size_t, std::vector<Record*>, std::greater<>> by_width;
    for (Record& record : index.records) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(&record - index.records.data()));
      LC_ASSIGN_OR_RETURN(const Conversion conversion, ConversionForWriting(rules, record));
      by_width[conversion.to_size()].push_back(&record);
    }
    if (by_width.size() < 2) return absl::OkStatus();

    std::vector<Record> sorted;
    sorted.reserve(index.records.size());
    for (const auto& [width, records] : by_width) {
      for (Record* record : records) {
        LC_RETURN_IF_ERROR(CheckInterruptionAt(sorted.size()));
        sorted.push_back(std::move(*record));
      }
    }
    index.records = std::move(sorted);
    return absl::OkStatus();
  });
}

absl::StatusOr<Converted> PrepareAndRewrite(Model model, const fs::path& path,
                                            const ConvertOptions& options) {
  const Format& format = OutputFormatOf(path);
  const ModelInfo info = InfoOf(model);
  // The caller has seen the model's own warnings.
  LC_ASSIGN_OR_RETURN(model.warnings, GuardOutput(path, model, options));
  LC_RETURN_IF_ERROR(CastRulesOf(options).status());
  LC_RETURN_IF_ERROR(
      Annotate(Printable(StringOf(path)), CheckFormatCanHold(format, info, options)));

  for (ModelPart& part : model.parts) {
    if (part.expected) LC_RETURN_IF_ERROR(AcceptWhatIsCastBack(*part.expected, options));
  }
  LC_ASSIGN_OR_RETURN(const std::optional<fs::path> program, ProgramToFit(model, path, options));
  std::vector<Change> changes;
  if (std::optional<RenameOptions> rename = options.rename) {
    if (program && !rename->targets) {
      LC_ASSIGN_OR_RETURN(rename->targets, TargetsOfProgram(*program, model.limits));
    }
    LC_ASSIGN_OR_RETURN(Renamed renamed, Rename(model, *rename));
    model = std::move(renamed.model);
    changes = std::move(renamed.changes);
  }
  if (program) {
    LC_ASSIGN_OR_RETURN(model, ArrangedFor(*program, path, std::move(model), options));
  } else if (&format == &CombinedFormat()) {
    LC_RETURN_IF_ERROR(CheckOwnProgram(model, options, model.warnings));
  }
  if (!options.attachments.empty()) {
    LC_ASSIGN_OR_RETURN(model, WithAttachments(std::move(model), options.attachments));
  }
  if (format.lists_records_first) {
    LC_ASSIGN_OR_RETURN(model, WithWiderElementsFirst(std::move(model), options));
  }

  return Rewrite(model, path, options, {.changes = std::move(changes), .program = program});
}

}  // namespace

OutputFormat OutputFormatFor(const fs::path& path) {
  const std::string_view name = OutputFormatOf(path).name;
  if (name == "safetensors") return OutputFormat::kSafetensors;
  return name == "pdparams" ? OutputFormat::kPdparams : OutputFormat::kCombined;
}

absl::StatusOr<Converted> Convert(const Model& model, const fs::path& path,
                                  const ConvertOptions& options) {
  return WithoutExceptions([&] { return PrepareAndRewrite(model, path, options); });
}

}  // namespace loadcombine
