// The loadcombine command: arguments and exit status.
#include <CLI/CLI.hpp>
#include <cerrno>
#include <iostream>

#include "cli/commands.h"
#include "core/status.h"
#include "loadcombine/core/place.h"
#include "loadcombine/core/version.h"

namespace loadcombine::cli {
namespace {

enum ExitStatus { kFine = 0, kBadInput = 1, kWrongUsage = 2 };

constexpr const char* kFooter =
    R"(MODEL is the parameter file, the program file, their common prefix, their folder,
or - for standard input.

Examples:
  loadcombine inspect ch_PP-OCRv4_det_infer/
  loadcombine verify inference.pdiparams
  loadcombine load model/inference --fp16 --json

Exit status: 0 fine, 1 bad input, 2 wrong usage.)";

CLI::App* AddCommand(CLI::App& app, const char* name, const char* summary, Arguments& arguments) {
  CLI::App* command = app.add_subcommand(name, summary);
  command->add_option("MODEL", arguments.model, "The model to read")->required()->type_name("");
  CLI::Option* program =
      command->add_option("--program", arguments.program, "Take names and shapes from this program")
          ->type_name("FILE");
  command->add_flag("--no-program", arguments.no_program, "Read the parameter file on its own")
      ->excludes(program);
  command->add_flag("--json", arguments.json, "Print one JSON object");
  return command;
}

void AddReadingOptions(CLI::App& command, Arguments& arguments) {
  constexpr int kMostThreads = 1024;
  command
      .add_option("--threads", arguments.threads, "Use at most N threads (default: by the CPUs)")
      ->type_name("N")
      ->check(CLI::Range(0, kMostThreads).description(""));
  command.add_flag("--exact-vocab", arguments.exact_vocab,
                   "Keep tokens byte for byte instead of putting them in NFD");
}

int Main(int argc, char** argv) {
  CLI::App app("Loads and checks PaddlePaddle's combined parameter files.", "loadcombine");
  app.footer(kFooter);
  app.set_version_flag("--version", Cat("loadcombine ", kVersion));
  app.require_subcommand(0, 1);

  Arguments arguments;
  CLI::App* inspect = AddCommand(app, "inspect", "List the records of a model", arguments);
  CLI::App* verify =
      AddCommand(app, "verify", "Read and check a model, keeping nothing", arguments);
  CLI::App* load = AddCommand(app, "load", "Load a model into memory and time it", arguments);
  AddReadingOptions(*verify, arguments);
  AddReadingOptions(*load, arguments);
  load->add_flag("--fp16", arguments.fp16, "Cast floating-point tensors to float16");

  load->add_option("--device", arguments.device, "Load onto cpu (the default) or cuda:N")
      ->type_name("DEVICE")
      ->check([](const std::string& text) { return ParsePlace(text) ? "" : "expected cpu or cuda:N"; });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kFine : kWrongUsage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kWrongUsage;
  }

  const auto run = *inspect ? RunInspect : *verify ? RunVerify : RunLoad;
  const absl::StatusOr<std::string> result = WithoutExceptions([&] { return run(arguments); });
  absl::Status status = result.status();
  if (status.ok() && !(std::cout << *result << std::flush)) {
    status = SystemError(errno, "cannot write the result");
  }
  if (!status.ok()) std::cerr << "loadcombine: " << status.message() << '\n';
  return status.ok() ? kFine : kBadInput;
}

}  // namespace
}  // namespace loadcombine::cli

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws if its options are declared wrongly.
int main(int argc, char** argv) { return loadcombine::cli::Main(argc, argv); }
