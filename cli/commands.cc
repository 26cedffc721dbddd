#include "cli/commands.h"

#include <chrono>
#include <iostream>

#include "cli/diff_report.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "convert/write/output_path.h"
#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/convert/vocab_file.h"
#include "loadcombine/core/cuda_context.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tagger/export/requests.h"

namespace loadcombine::cli {
namespace {

OpenOptions OpeningOf(const Arguments& arguments, bool prefers_layer_names) {
  OpenOptions options{.find_program = !arguments.no_program,
                      .limits = arguments.limits,
                      .entry = arguments.entry,
                      .layer_names = arguments.layer_names.value_or(prefers_layer_names)};
  if (!arguments.program.empty()) options.program = arguments.program;
  return options;
}

absl::StatusOr<Model> Open(const std::string& path, const Arguments& arguments,
                           bool prefers_layer_names = false) {
  if (path.find("://") != std::string::npos &&
      LocalFiles().KindOf(path).value_or(FileTree::Kind::kOther) == FileTree::Kind::kAbsent) {
    return InvalidArgument(
        "the command reads no URLs; pipe the download into -, or use Python's loadcombine.load");
  }
  absl::StatusOr<Model> opened = OpenAnyModel(path, OpeningOf(arguments, prefers_layer_names));
  if (!opened.ok()) LC_RETURN_IF_ERROR(CheckIsNoPack(path, arguments.limits));
  LC_ASSIGN_OR_RETURN(Model model, std::move(opened));
  Warn(model.warnings);
  return model;
}

// For commands that only describe, to which parameters that were cast are no fault.
absl::StatusOr<Model> OpenInAnyFloatingType(const std::string& path, const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(Model model, Open(path, arguments));
  for (ModelPart& part : model.parts) {
    if (!part.expected) continue;
    for (RecordSpec& spec : *part.expected)
      spec.or_any_floating = spec.dtype && IsFloating(*spec.dtype);
  }
  return model;
}

// Points to the way out where only the program stands in the way.
template <typename Result>
absl::StatusOr<Result> WithAdvice(const Model& model, absl::StatusOr<Result> result) {
  const bool may_be_mismatch =
      absl::IsInvalidArgument(result.status()) || absl::IsUnavailable(result.status());
  if (!may_be_mismatch || !model.program || model.parts.size() != 1 || BuildIndex(model).ok() ||
      !BuildIndex({.parts = {{model.parts[0].source}}, .limits = model.limits}).ok()) {
    return result;
  }
  return absl::Status(
      result.status().code(),
      Cat(result.status().message(), " (--no-program reads the file without that check)"));
}

std::optional<VocabMode> VocabModeOf(const Arguments& arguments) {
  return arguments.exact_vocab ? std::optional(VocabMode::kByteExact) : std::nullopt;
}

using Pipeline = absl::StatusOr<Loaded> (*)(const Model&, const LoadOptions&);

absl::StatusOr<Run> RunPipeline(Pipeline pipeline, const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(Model model, Open(arguments.model, arguments));
  std::optional<CUDAContext> gpu;
  if (!arguments.place.is_cpu()) {
    LC_ASSIGN_OR_RETURN(gpu, CUDAContext::Create({.device = arguments.place.device}));
  }
  ProgressBar bar;
  LoadOptions options{.device = gpu ? Device(*gpu) : Device(),
                      .fp16 = arguments.fp16 ? Fp16::kFloating : Fp16::kOff,
                      .mode = arguments.mode,
                      .check_sums = !arguments.no_verify,
                      .vocab_mode = VocabModeOf(arguments),
                      .threads = arguments.threads,
                      .progress = bar.Callback()};
  if (!arguments.only.empty()) options.selection.only = arguments.only;
  const auto start = std::chrono::steady_clock::now();
  LC_ASSIGN_OR_RETURN(Loaded loaded, WithAdvice(model, pipeline(model, options)));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  bar.Erase();
  for (std::size_t i = 0; i < loaded.values.size(); ++i) {
    const auto* vocab = std::get_if<Vocab>(&loaded.values[i]);
    if (vocab != nullptr) Warn(DroppedTokenWarnings(Describe(loaded.records[i]), *vocab));
  }
  if (loaded.overflows > 0) {
    Warn({Cat(Counted(loaded.overflows, "value"), " overflowed float16 and became infinity")});
  }
  return Run{std::move(model), std::move(loaded), arguments.place, elapsed.count()};
}

}  // namespace

void Warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings)
    std::cerr << "loadcombine: warning: " << warning << '\n';
}

absl::StatusOr<Outcome> RunInspect(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Model model, OpenInAnyFloatingType(arguments.model, arguments));
  LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WithAdvice(model, BuildIndex(model)));
  return Outcome{arguments.json ? IndexAsJson(model, records) : IndexAsText(model, records)};
}

absl::StatusOr<Outcome> RunVerify(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Run run, RunPipeline(Verify, arguments));
  return Outcome{arguments.json ? VerifyAsJson(run) : VerifyAsText(run)};
}

absl::StatusOr<Outcome> RunLoad(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Run run, RunPipeline(Load, arguments));
  return Outcome{arguments.json ? LoadAsJson(run) : LoadAsText(run)};
}

absl::StatusOr<Outcome> RunConvert(const Arguments& arguments) {
  const OutputFormat format = OutputFormatFor(arguments.other);
  TaggerExportOptions tagger = arguments.tagger;
  tagger.vocabs = {arguments.vocab_files.begin(), arguments.vocab_files.end()};
  tagger.opening = OpeningOf(arguments, false);
  LC_ASSIGN_OR_RETURN(const Model model,
                      AsksForExport(tagger)
                          ? ExportTagger(arguments.model, tagger)
                          : Open(arguments.model, arguments, format != OutputFormat::kCombined));
  LC_ASSIGN_OR_RETURN(const OutputPath out, ResolveOutput(arguments.model, arguments.other));
  if (AsksForExport(tagger))
    LC_RETURN_IF_ERROR(CheckExportOutput(arguments.model, tagger, out.path));
  ProgressBar bar;
  ConvertOptions options{.indexed = !arguments.plain,
                         .dtype = arguments.dtype,
                         .keep_dtype = arguments.keep_dtype,
                         .vocab_mode = VocabModeOf(arguments),
                         .metadata = arguments.metadata,
                         .for_program = arguments.for_program,
                         .must_fit_program = out.is_the_input,
                         .dry_run = arguments.dry_run,
                         .progress = bar.Callback()};
  if (arguments.rename) options.rename = {*arguments.rename, arguments.keep_heads};
  for (const auto& [name, file] : arguments.vocab_files) {
    if (AsksForExport(tagger)) break;
    LC_ASSIGN_OR_RETURN(options.vocabs[name], ReadVocabFile(file, arguments.limits));
    Warn(DroppedTokenWarnings(Printable(file), options.vocabs[name]));
  }
  if (arguments.tokenizer) {
    if (!out.is_the_input && IsSameFile(*arguments.tokenizer, out.path))
      return InvalidArgument(Printable(out.path.native()),
                             ": the tokenizer is read from this; write to another file");
    LC_ASSIGN_OR_RETURN(const Tokenizer tokenizer,
                        Tokenizer::Load(*arguments.tokenizer, {.limits = arguments.limits}));
    Warn(tokenizer.warnings());
    LC_ASSIGN_OR_RETURN(options.attachments.emplace_back(), tokenizer.Pack());
  }
  LC_ASSIGN_OR_RETURN(const Converted converted,
                      WithAdvice(model, Convert(model, out.path, options)));
  bar.Erase();
  Warn(converted.warnings);
  if (converted.overflows > 0) Warn({"--keep-dtype PATTERN leaves a tensor as it is"});
  if (out.is_stream && !options.dry_run) return Outcome();  // A report would spoil stdout.
  return Outcome{arguments.json ? ConvertedAsJson(model, converted, out.path)
                                : ConvertedAsText(converted, out.path, options)};
}

absl::StatusOr<Outcome> RunDiff(const Arguments& arguments) {
  if (arguments.model == "-" && arguments.other == "-")
    return InvalidArgument("only one model can come from standard input");
  LC_ASSIGN_OR_RETURN(const Model first, OpenInAnyFloatingType(arguments.model, arguments));
  LC_ASSIGN_OR_RETURN(const Model second, OpenInAnyFloatingType(arguments.other, arguments));
  LC_ASSIGN_OR_RETURN(const Comparison comparison,
                      WithAdvice(first, WithAdvice(second, Compare(first, second))));
  return Outcome{arguments.json ? ComparisonAsJson(comparison) : ComparisonAsText(comparison),
                 !comparison.differences.empty()};
}

}  // namespace loadcombine::cli
