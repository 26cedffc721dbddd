#include "cli/commands.h"

#include <chrono>
#include <iostream>

#include "cli/progress_bar.h"
#include "cli/report.h"
#include "core/status.h"
#include "loadcombine/core/cuda_context.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine::cli {
namespace {

absl::StatusOr<Model> Open(const Arguments& arguments) {
  OpenOptions options{.find_program = !arguments.no_program};
  if (!arguments.program.empty()) options.program = arguments.program;
  LC_ASSIGN_OR_RETURN(Model model, OpenModel(arguments.model, options));
  for (const std::string& warning : model.warnings)
    std::cerr << "loadcombine: warning: " << warning << '\n';
  return model;
}

// Points to the way out where only the program stands in the way.
template <typename Result>
absl::StatusOr<Result> WithAdvice(const Model& model, absl::StatusOr<Result> result) {
  if (result.ok() || !model.program || model.parts.size() != 1 || BuildIndex(model).ok() ||
      !BuildIndex({{{model.parts[0].source}}}).ok()) {
    return result;
  }
  return absl::Status(
      result.status().code(),
      Cat(result.status().message(), " (--no-program reads the file without that check)"));
}

using Pipeline = absl::StatusOr<Loaded> (*)(const Model&, const LoadOptions&);

absl::StatusOr<Run> RunPipeline(Pipeline pipeline, const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(Model model, Open(arguments));
  const Place place = ParsePlace(arguments.device).value_or(Place());
  std::optional<CUDAContext> gpu;
  if (!place.is_cpu()) {
    LC_ASSIGN_OR_RETURN(gpu, CUDAContext::Create({.device = place.device}));
  }
  ProgressBar bar;
  const LoadOptions options{
      .device = gpu ? Device(*gpu) : Device(),
      .fp16 = arguments.fp16 ? Fp16::kFloating : Fp16::kOff,
      .vocab_mode = arguments.exact_vocab ? VocabMode::kByteExact : VocabMode::kNfd,
      .threads = arguments.threads,
      .progress =
          [&bar](const Progress& progress) {
            bar.Update(progress);
            return true;
          },
  };
  const auto start = std::chrono::steady_clock::now();
  LC_ASSIGN_OR_RETURN(Loaded loaded, WithAdvice(model, pipeline(model, options)));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  bar.Erase();
  std::cerr << DroppedTokenWarnings(loaded);
  return Run{std::move(model), std::move(loaded), place, elapsed.count()};
}

}  // namespace

absl::StatusOr<std::string> RunInspect(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Model model, Open(arguments));
  LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WithAdvice(model, BuildIndex(model)));
  return arguments.json ? IndexAsJson(model, records) : IndexAsText(model, records);
}

absl::StatusOr<std::string> RunVerify(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Run run, RunPipeline(Verify, arguments));
  return arguments.json ? VerifyAsJson(run) : VerifyAsText(run);
}

absl::StatusOr<std::string> RunLoad(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Run run, RunPipeline(Load, arguments));
  return arguments.json ? LoadAsJson(run) : LoadAsText(run);
}

}  // namespace loadcombine::cli
