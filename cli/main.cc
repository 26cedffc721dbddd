// The loadcombine command: arguments and exit status.
#include <CLI/CLI.hpp>
#include <cerrno>
#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "convert/rename/presets.h"
#include "core/status.h"
#include "loadcombine/core/version.h"

namespace loadcombine::cli {
namespace {

enum ExitStatus { kFine = 0, kBadInput = 1, kWrongUsage = 2 };

constexpr const char* kFooter =
    R"(A model is its parameter file, its program file, their common prefix, their folder,
a safetensors, PyTorch or .pdparams checkpoint, a tar, tar.gz or zip archive,
a name in the Hugging Face cache, or - for standard input.

Examples:
  loadcombine inspect ch_PP-OCRv4_det_infer.tar
  loadcombine verify inference.pdiparams
  loadcombine load model/inference --fp16 --device cuda:0 --json
  loadcombine convert model/ model/        # adds names and checksums; Paddle still reads it
  loadcombine convert model/ half.pdiparams --dtype float16
  loadcombine convert FacebookAI/roberta-base bert.pdiparams --rename auto
  loadcombine convert model/ weights.safetensors
  loadcombine diff model/ half.pdiparams

Exit status: 0 fine, 1 bad or differing input, 2 wrong usage.)";

// One subcommand, whose options all land in `arguments`.
class Command {
 public:
  Command(CLI::App& app, const char* name, const char* summary, Arguments& arguments)
      : app_(app.add_subcommand(name, summary)), arguments_(arguments) {
    app_->add_flag("--json", arguments.json, "Print one JSON object");
    CLI::Option* program =
        app_->add_option("--program", arguments.program, "Take names and shapes from this program")
            ->type_name("FILE");
    app_->add_flag("--no-program", arguments.no_program, "Read the parameter file on its own")
        ->excludes(program);
    app_->add_option("--entry", arguments.entry,
                     "Of a training checkpoint, read this entry; . for all")
        ->type_name("KEY");
    AddEither("--layer-names,!--variable-names", arguments.layer_names,
              "Name an exported model's tensors by its .pdiparams.info, or by its program");
    const auto set_limits = [&arguments](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const absl::Status status = arguments.limits.Set(text);
        if (!status.ok()) throw CLI::ValidationError("--limit", Cat(status.message()));
      }
    };
    app_->add_option_function<std::vector<std::string>>(
            "--limit", set_limits, "Change a limit, such as memory=8G; may be repeated")
        ->type_name("NAME=N")
        ->allow_extra_args(false);
  }

  CLI::App* operator->() const { return app_; }

  void AddPath(const char* name, std::string& path, const char* help) const {
    app_->add_option(name, path, help)->required()->type_name("");
  }

  // `names` are "--yes,!--no". With neither, `choice` stays empty.
  CLI::Option* AddEither(const char* names, std::optional<bool>& choice, const char* help) const {
    return app_->add_flag_function(
        names, [&choice](std::int64_t balance) { choice = balance > 0; }, help);
  }

  void AddExactVocab() const {
    app_->add_flag("--exact-vocab", arguments_.exact_vocab,
                   "Keep tokens byte for byte instead of putting them in NFD");
  }

  void AddReadingOptions() const {
    constexpr int kMostThreads = 1024;
    AddPath("MODEL", arguments_.model, "The model to read");
    app_->add_option("--threads", arguments_.threads,
                     "Use at most N threads (default: by the CPUs)")
        ->type_name("N")
        ->check(CLI::Range(0, kMostThreads).description(""));
    AddExactVocab();
  }

  // `parse` gives nothing for a text that is not one of `forms`.
  template <typename Value, typename Parse>
  void AddChoice(const char* name, const char* forms, Value& value, Parse parse,
                 const char* help) const {
    const auto take = [=, &value](const std::string& text) {
      const auto parsed = parse(text);
      if (!parsed) throw CLI::ValidationError(name, Cat("expected ", forms));
      value = *parsed;
    };
    app_->add_option_function<std::string>(name, take, help)->type_name(forms);
  }

  CLI::Option* AddPairs(const char* name, const char* form,
                        std::map<std::string, std::string>& pairs, const char* help) const {
    const auto take = [=, &pairs](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const std::size_t equals = text.find('=');
        if (equals == 0 || equals == std::string::npos ||
            !pairs.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
          throw CLI::ValidationError(name, Cat("expected ", form, ", with each name once"));
        }
      }
    };
    return app_->add_option_function<std::vector<std::string>>(name, take, help)
        ->type_name(form)
        ->allow_extra_args(false);
  }

 private:
  CLI::App* app_;
  Arguments& arguments_;
};

std::optional<LoadMode> ParseMode(const std::string& text) {
  if (text == "auto") return LoadMode::kAuto;
  if (text == "copy") return LoadMode::kCopy;
  if (text == "direct") return LoadMode::kDirect;
  return text == "map" ? std::optional(LoadMode::kMap) : std::nullopt;
}

std::optional<DataType> ParseFloatingType(const std::string& text) {
  const std::map<std::string, std::string> short_names = {
      {"fp64", "float64"}, {"fp32", "float32"}, {"fp16", "float16"}, {"bf16", "bfloat16"}};
  const std::optional<DataType> dtype =
      DataTypeFromName(short_names.contains(text) ? short_names.at(text) : text);
  return dtype && IsFloating(*dtype) ? dtype : std::nullopt;
}

void DescribeLoad(const Command& load, Arguments& arguments) {
  load.AddReadingOptions();
  load->add_flag("--fp16", arguments.fp16, "Cast floating-point tensors to float16");
  load.AddChoice("--device", "cpu|cuda:N", arguments.place, ParsePlace, "Where the tensors go");
  load.AddChoice(
      "--mode", "auto|copy|direct|map", arguments.mode, ParseMode,
      "copy reads through the page cache, and direct around it; map gives views of the file");
  load->add_flag("--no-verify", arguments.no_verify, "Do not check an indexed file's payloads");
  load->add_option("--only", arguments.only,
                   "Load only the records whose names match; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
}

void DescribeConvert(const Command& convert, Arguments& arguments) {
  convert.AddPath("IN", arguments.model, "The model to read");
  convert.AddPath(
      "OUT", arguments.other,
      "The file to write, or IN again: .safetensors, .pdparams, or else a combined file");
  CLI::Option* plain =
      convert->add_flag("--plain", arguments.plain, "Write Paddle's exact bytes, with no index");
  convert.AddChoice("--dtype", "float64|float32|float16|bfloat16|float8_e4m3fn|float8_e5m2",
                    arguments.dtype, ParseFloatingType, "Cast floating-point tensors");
  convert.AddPairs("--vocab", "NAME=FILE", arguments.vocab_files,
                   "Add or replace a vocabulary, from vocab.txt or vocab.json");
  convert.AddPairs("--metadata", "KEY=VALUE", arguments.metadata, "Store a string")
      ->excludes(plain);
  convert.AddExactVocab();
  CLI::Option* rename =
      convert
          ->add_option("--rename", arguments.rename,
                       Cat("Apply a table of rules: a file, auto, or one of ", PresetNames()))
          ->type_name("PRESET|FILE");
  convert
      .AddEither("--keep-heads,!--drop-heads", arguments.keep_heads,
                 "Overrule the table on the pre-training heads")
      ->needs(rename);
  convert
      ->add_option("--for", arguments.for_program,
                   "Write the variables of this Paddle program, so that it loads OUT")
      ->type_name("PROGRAM");
  convert->add_flag("--dry-run", arguments.dry_run, "Print what would happen, and write nothing");
}

int Main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // So that `ulimit -f` gives an error, as a full disk does.
  CLI::App app(
      "Loads, checks and converts PaddlePaddle's combined parameter files and other checkpoints.",
      "loadcombine");
  app.footer(kFooter);
  app.set_version_flag("--version", Cat("loadcombine ", kVersion));
  app.require_subcommand(0, 1);

  Arguments arguments;
  decltype(&RunInspect) run = nullptr;
  const auto add = [&](const char* name, const char* summary, decltype(run) function) {
    const Command command(app, name, summary, arguments);
    command->callback([&run, function] { run = function; });
    return command;
  };
  add("inspect", "List the records of a model", RunInspect)
      .AddPath("MODEL", arguments.model, "The model to read");
  add("verify", "Read and check a model, and print its digest", RunVerify).AddReadingOptions();
  DescribeLoad(add("load", "Load a model into memory and time it", RunLoad), arguments);
  DescribeConvert(
      add("convert", "Write a model as a combined, safetensors or .pdparams file", RunConvert),
      arguments);
  const Command diff = add("diff", "Compare two models", RunDiff);
  diff.AddPath("A", arguments.model, "The first model");
  diff.AddPath("B", arguments.other, "The second model");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kFine : kWrongUsage;
  }
  if (run == nullptr) {
    std::cerr << app.help();
    return kWrongUsage;
  }

  const absl::StatusOr<Outcome> outcome = WithoutExceptions([&] { return run(arguments); });
  absl::Status status = outcome.status();
  if (status.ok() && !(std::cout << outcome->text << std::flush)) {
    status = SystemError(errno, "cannot write the result");
  }
  if (!status.ok()) std::cerr << "loadcombine: " << status.message() << '\n';
  return status.ok() && !outcome->found_differences ? kFine : kBadInput;
}

}  // namespace
}  // namespace loadcombine::cli

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws if its options are declared wrongly.
int main(int argc, char** argv) { return loadcombine::cli::Main(argc, argv); }
