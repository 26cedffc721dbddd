#include "cli/commands.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <tuple>

#include "cli/progress_bar.h"
#include "cli/report.h"
#include "cli/totals.h"
#include "cli/verify_report.h"
#include "convert/transform/layer_names.h"
#include "core/status.h"
#include "frontend/advice.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/core/device_registry.h"
#include "loadcombine/serialize/program.h"

namespace loadcombine::cli {
namespace {

OpenOptions OpeningOf(const Arguments& arguments) {
  OpenOptions options{.find_program = !arguments.no_program && !arguments.program_tree,
                      .limits = arguments.limits,
                      .entry = arguments.entry,
                      .layer_names = arguments.layer_names.value_or(false)};
  if (!arguments.program.empty() && !arguments.program_tree) options.program = arguments.program;
  const bool reads_payloads =
      arguments.run == RunLoad || arguments.run == RunVerify || arguments.run == RunDiff;
  if (reads_payloads && arguments.only.empty()) options.prefetch_bytes = kDefaultPrefetchBytes;
  return options;
}

const FileTree& TreeOrLocal(const std::shared_ptr<const FileTree>& tree) {
  return tree != nullptr ? *tree : LocalFiles();
}

// OpenOptions can name only a local program, so one at a URL is applied to the opened model.
absl::StatusOr<Model> WithProgramAtUrl(absl::StatusOr<Model> model, const Arguments& arguments) {
  if (!model.ok() || arguments.program_tree == nullptr) return model;
  LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> variables,
                      ReadProgram(arguments.program, *arguments.program_tree, arguments.limits));
  return WithProgram(*std::move(model), std::move(variables), arguments.program);
}

frontend::ModelOpener OpenerOf(const std::string& path, const FileTree& files,
                               const Arguments& arguments) {
  return [path, &files, &arguments](const OpenOptions& options) {
    return WithProgramAtUrl(OpenAnyModel(path, options, files), arguments);
  };
}

absl::StatusOr<Model> OpenForHashing(HashChecker& checker, const Arguments& arguments) {
  const auto open = [&](const OpenOptions& options) {
    return WithProgramAtUrl(
        checker.Open(arguments.model, options, TreeOrLocal(arguments.model_tree)), arguments);
  };
  LC_ASSIGN_OR_RETURN(Model model,
                      frontend::OpenInput(arguments.model, OpeningOf(arguments), open));
  std::ranges::for_each(model.warnings, Warn);
  return model;
}

absl::StatusOr<Model> OpenAndWarn(const std::string& path, const Arguments& arguments,
                                  const FileTree& files) {
  LC_ASSIGN_OR_RETURN(Model model, OpenArgument(path, arguments, files));
  std::ranges::for_each(model.warnings, Warn);
  return model;
}

template <typename Result>
absl::StatusOr<Result> WithAdvice(const Model& model, absl::StatusOr<Result> result) {
  LC_RETURN_IF_ERROR(frontend::WithProgramAdvice(model, result.status()));
  return result;
}

std::optional<VocabMode> VocabModeOf(const Arguments& arguments) {
  return arguments.exact_vocab ? std::optional(VocabMode::kByteExact) : std::nullopt;
}

bool VerifiesHashes(const Arguments& arguments) { return arguments.verify_all || arguments.sums; }

absl::StatusOr<Run> TimeLoad(const Arguments& arguments) {
  HashChecker checker(
      {.sums = arguments.sums, .covers_folder = false, .threads = arguments.threads});
  LC_ASSIGN_OR_RETURN(Model model, VerifiesHashes(arguments) ? OpenForHashing(checker, arguments)
                                                             : OpenModelArgument(arguments));
  LC_ASSIGN_OR_RETURN(const OwnedDevice target, OpenDevice(arguments.place));
  ProgressBar bar;
  LoadOptions options = LoadOptionsOf(arguments, arguments.mode, target.device());
  options.progress = bar.Callback();

  Loaded loaded;
  const auto load = [&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(loaded, WithAdvice(model, Load(model, options)));
    return absl::OkStatus();
  };
  HashReport hashes;
  const auto start = std::chrono::steady_clock::now();
  if (VerifiesHashes(arguments)) {
    LC_ASSIGN_OR_RETURN(hashes, checker.Check(load, options.progress));
  } else {
    LC_RETURN_IF_ERROR(load());
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  bar.Erase();

  std::ranges::for_each(hashes.warnings, Warn);
  if (hashes.no_hash_warning) Warn(*hashes.no_hash_warning);
  std::ranges::for_each(frontend::DroppedTokenWarnings(loaded), Warn);
  if (loaded.overflows > 0) {
    const DataType dtype = options.dtype.value_or(DataType::kFloat16);
    Warn(Cat(Counted(loaded.overflows, "value"), " overflowed ", NameOf(dtype), " and became ",
             dtype == DataType::kFloat8E4M3FN ? "NaN" : "infinity"));
  }
  return Run{std::move(model), std::move(loaded), arguments.place, elapsed.count(),
             std::move(hashes)};
}

absl::StatusOr<Outcome> RunConversion(decltype(&frontend::ConvertFiles) convert,
                                      const Arguments& arguments) {
  ProgressBar bar;
  frontend::ConvertRequest request = arguments.convert;
  request.in = arguments.model;
  request.out = arguments.other;
  request.opening = OpeningOf(arguments);
  request.layer_names = arguments.layer_names;
  request.options.indexed = !arguments.plain;
  request.options.vocab_mode = VocabModeOf(arguments);
  request.options.progress = bar.Callback();
  if (arguments.rename) request.options.rename = {*arguments.rename, arguments.keep_heads};
  request.open_model = OpenerOf(arguments.model, TreeOrLocal(arguments.model_tree), arguments);
  request.warn = [&bar](const std::string& warning) {
    bar.Erase();
    Warn(warning);
    return absl::OkStatus();
  };

  LC_ASSIGN_OR_RETURN(const frontend::ConvertResult result, convert(request));
  const auto& [input, output, converted] = result;
  if (output.is_stream && !request.options.dry_run) return Outcome();  // stdout has the file.
  return Outcome{arguments.json ? ConvertedAsJson(input, converted, output.path)
                                : ConvertedAsText(converted, output.path, request.options)};
}

}  // namespace

void Warn(const std::string& warning) { std::cerr << "loadcombine: warning: " << warning << '\n'; }

absl::StatusOr<Model> OpenArgument(const std::string& path, const Arguments& arguments,
                                   const FileTree& files) {
  return frontend::OpenInput(path, OpeningOf(arguments), OpenerOf(path, files, arguments));
}

absl::StatusOr<Model> OpenModelArgument(const Arguments& arguments) {
  return OpenAndWarn(arguments.model, arguments, TreeOrLocal(arguments.model_tree));
}

LoadOptions LoadOptionsOf(const Arguments& arguments, LoadMode mode, Device device) {
  LoadOptions options{.device = device,
                      .fp16 = arguments.fp16 ? Fp16::kFloating : Fp16::kOff,
                      .mode = mode,
                      .check_sums = !arguments.no_verify,
                      .vocab_mode = VocabModeOf(arguments),
                      .threads = arguments.threads,
                      .dtype = arguments.convert.options.dtype,
                      .use_io_uring = !arguments.no_io_uring,
                      .keep_dtype = arguments.convert.options.keep_dtype,
                      .map_alignment = 1,
                      .verify_mapped = arguments.verify_mapped || VerifiesHashes(arguments)};
  if (!arguments.only.empty()) options.selection.only = arguments.only;
  return options;
}

absl::StatusOr<Outcome> RunInspect(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(Model opened, OpenModelArgument(arguments));
  const Model model = frontend::InAnyFloatingType(std::move(opened));
  LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WithAdvice(model, BuildIndex(model)));
  if (!arguments.totals && !arguments.depth)
    return Outcome{arguments.json ? IndexAsJson(model, records) : IndexAsText(model, records)};

  const ModelTotals totals = TotalsOf(records, arguments.depth);
  return Outcome{arguments.json ? IndexAsJson(model, records, {{"totals", TotalsAsJson(totals)}})
                                : TotalsAsText(totals)};
}

absl::StatusOr<Outcome> RunVerify(const Arguments& arguments) {
  HashChecker checker({.sums = arguments.sums, .threads = arguments.threads});
  LC_ASSIGN_OR_RETURN(const Model model, OpenForHashing(checker, arguments));
  ProgressBar bar;
  VerifyOptions options{.scan = arguments.scan,
                        .reading = LoadOptionsOf(arguments, arguments.mode, {})};
  options.reading.progress = bar.Callback();
  LC_ASSIGN_OR_RETURN(const Verified verified,
                      WithAdvice(model, VerifyModel(model, checker, options)));
  bar.Erase();

  std::ranges::for_each(frontend::DroppedTokenWarnings(verified.loaded), Warn);
  std::ranges::for_each(verified.warnings, Warn);
  return Outcome{arguments.json ? VerifyAsJson(verified) : VerifyAsText(verified)};
}

absl::StatusOr<Outcome> RunLoad(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Run run, TimeLoad(arguments));
  return Outcome{arguments.json ? LoadAsJson(run) : LoadAsText(run)};
}

absl::StatusOr<Outcome> RunConvert(const Arguments& arguments) {
  return RunConversion(frontend::ConvertFiles, arguments);
}

absl::StatusOr<Outcome> RunExportTagger(const Arguments& arguments) {
  return RunConversion(frontend::ExportTaggerFiles, arguments);
}

absl::StatusOr<Outcome> RunDiff(const Arguments& arguments) {
  if (arguments.model == "-" && arguments.other == "-")
    return InvalidArgument("only one model can come from standard input");

  frontend::DiffRequest request{.layer_names = arguments.layer_names, .options = arguments.compare};
  if (arguments.rename) request.options.rename = {*arguments.rename};
  for (auto [input, path, files] :
       {std::tuple(&request.first, arguments.model, &TreeOrLocal(arguments.model_tree)),
        std::tuple(&request.second, arguments.other, &TreeOrLocal(arguments.other_tree))}) {
    LC_ASSIGN_OR_RETURN(input->model, OpenAndWarn(path, arguments, *files));
    OpenOptions options = OpeningOf(arguments);
    options.layer_names = true;
    if (path != "-")
      input->open_by_layer = std::bind_front(OpenerOf(path, *files, arguments), options);
  }

  LC_ASSIGN_OR_RETURN(const frontend::DiffResult result, frontend::DiffModels(request));
  std::ranges::for_each(result.comparison.warnings, Warn);
  return Outcome{arguments.json ? DiffAsJson(result) : DiffAsText(result, arguments.list_pairs),
                 !result.comparison.differences.empty()};
}

}  // namespace loadcombine::cli
