// The loadcombine command: arguments and exit status.
#include <cerrno>
#include <csignal>
#include <iostream>

#include "cli/command.h"
#include "cli/text_commands.h"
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
  loadcombine convert bert/ bert.pdiparams --tokenizer bert/
  loadcombine tokenize bert.pdiparams "Hello, world!" --explain
  loadcombine convert slovnet_ner_news_v1.tar ner.pdiparams --navec navec_news_v1.tar
  loadcombine tag ner.pdiparams --json < news.txt

Exit status: 0 fine, 1 bad or differing input, 2 wrong usage.)";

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
  convert
      ->add_option("--tokenizer", arguments.tokenizer,
                   "Store a whole tokenizer, from anything that tokenize takes")
      ->type_name("SOURCE")
      ->excludes(plain);
  TaggerExportOptions& tagger = arguments.tagger;
  const auto set_navec = [&tagger](const std::string& path) { tagger.navec = path; };
  convert
      ->add_option_function<std::string>(
          "--navec", set_navec,
          "Export IN, a slovnet pack or state dict, as a tagger with these embeddings")
      ->type_name("PACK");
  convert->add_option("--eps", tagger.eps, "Of a state dict's batch norms (default: 1e-5)")
      ->type_name("X");
  convert->add_option("--padding", tagger.padding, "Of its convolutions, to be checked")
      ->type_name("N");
  convert->add_option("--navec-id", tagger.navec_id, "Of the embeddings that it was trained with")
      ->type_name("ID");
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

void DescribeTextInput(const Command& command, Arguments& arguments) {
  TextArguments& text = arguments.text;
  command->add_option("TEXT", text.texts, "The texts; with none, each line of standard input")
      ->type_name("");
  command.AddThreads();
}

void DescribeTokenizing(const Command& command, Arguments& arguments) {
  TextArguments& text = arguments.text;
  DescribeTextInput(command, arguments);
  command->add_flag("--explain", text.explain, "Also print each token, and its place in the text");
  command->add_flag("--info", text.info, "Print the size and the special ids instead");
  command->add_option("--save", text.save, "Store it all as a combined file")->type_name("FILE");
}

void DescribeTokenize(const Command& tokenize, Arguments& arguments) {
  TextArguments& text = arguments.text;
  tokenize.AddPath("TOKENIZER", arguments.model,
                   "A tokenizer's file, folder or hub name, a combined file, or YAML settings");
  DescribeTokenizing(tokenize, arguments);
  CLI::Option* length =
      tokenize
          ->add_option("--max-length", text.max_length,
                       "Cut at N tokens, or with 0 never, whatever the tokenizer says")
          ->type_name("N")
          ->check(CLI::Range(0, INT32_MAX).description(""));
  tokenize->add_flag("--pad", text.pad, "Pad to that length")->needs(length);
  tokenize->add_flag("--pairs", text.pairs, "Each text is two, with a tab between");
  tokenize->add_flag("--no-special", text.no_special, "Leave out [CLS], </s> and their kind");
  tokenize->add_flag("--decode", text.decode,
                     "Turn lists of ids back into text, with controls escaped; --json is exact");
  tokenize.AddChoice("--clean", "none|whitespace|lower|canonicalize", text.tokenizer.cleaning,
                     CleaningFromName, "Repair each text first");
  tokenize.AddEither("--lowercase,!--cased", text.tokenizer.lowercase,
                     "For a bare WordPiece vocabulary, overrule what it suggests");
  tokenize->add_option("--vocabulary", text.tokenizer.vocabulary, "Use this record of a model")
      ->type_name("KEY");
  tokenize->add_flag("--template", text.show_template,
                     "TOKENIZER is a class, such as ClipTokenizer: print its YAML settings");
}

void DescribeCondition(const Command& condition, Arguments& arguments) {
  TextArguments& text = arguments.text;
  ConditionerOptions& options = text.conditioner;
  condition.AddPath("TOKENIZER", arguments.model,
                    "A Llama SentencePiece model, its folder or hub name, or a stored conditioner");
  DescribeTokenizing(condition, arguments);
  condition->add_option("--added-tokens", text.added_tokens, "A YAML list of tokens never to split")
      ->type_name("FILE");
  condition->add_option("--type-tokens", text.type_tokens, "A YAML list of tokens, for --info")
      ->type_name("FILE");
  const auto set_pinyin = [&options](const std::string& folder) { options.pinyin = folder; };
  CLI::Option* pinyin =
      condition->add_option_function<std::string>("--pinyin", set_pinyin, "The folder of pypinyin")
          ->type_name("DIR");
  condition->add_flag("--keep-han", options.keep_han, "Do not write Han characters as pinyin")
      ->excludes(pinyin);
  condition.AddEither("--legacy,!--no-legacy", options.legacy,
                      "Whether a dummy space follows each added token");
  condition->add_option("--max-len", options.max_len, "The most tokens in a text (default: 3000)")
      ->type_name("N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  condition.AddChoice("--overflow", "warn|truncate|fail", options.overflow, OverflowFromName,
                      "What a longer text does");
}

void DescribeTag(const Command& tag, Arguments& arguments) {
  tag.AddPath("MODEL", arguments.model, "A tagger that convert exported");
  DescribeTextInput(tag, arguments);
  tag->add_flag("--conllu", arguments.text.conllu, "Print CoNLL-U, for morphology and syntax")
      ->excludes("--json");
  tag.AddChoice("--mode", "auto|copy|direct|map", arguments.mode, ParseMode,
                "map starts soonest, but checks no checksum");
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
  const auto add_for_text = [&](const char* name, const char* summary, decltype(run) function) {
    const Command command(app, name, summary, arguments);
    command->callback([&run, function] { run = function; });
    return command;
  };
  const auto add = [&](const char* name, const char* summary, decltype(run) function) {
    const Command command = add_for_text(name, summary, function);
    command.AddOpeningOptions();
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
  DescribeTokenize(add_for_text("tokenize", "Turn texts into ids", RunTokenize), arguments);
  DescribeCondition(
      add_for_text("condition", "Turn lyrics and prompts into a Llama model's ids", RunCondition),
      arguments);
  DescribeTag(add_for_text("tag", "Find entities, morphology or syntax in Russian", RunTag),
              arguments);

  try {
    ParseLiterally(app, {argv + 1, argv + argc});
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kFine : kWrongUsage;
  }
  if (run == nullptr) {
    std::cerr << app.help();
    return kWrongUsage;
  }

  const TextArguments& text = arguments.text;
  if ((run == RunTokenize || run == RunCondition || run == RunTag) && arguments.model == "-" &&
      text.texts.empty() && !text.info && !text.save) {
    std::cerr << "loadcombine: the model and the texts cannot both come from standard input\n";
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
