#include "cli/options.h"

#include <absl/strings/str_replace.h>

#include <cmath>

#include "cli/command.h"
#include "cli/completion.h"
#include "cli/devices.h"
#include "convert/transform/rename/presets.h"
#include "loadcombine/core/version.h"
#include "text/tokenizer/import/tiktoken_encodings.h"

namespace loadcombine::cli {
namespace {

constexpr const char* kOverview =
    R"(A model is its parameter file, its program file, their common prefix, their folder,
a safetensors, PyTorch, .pdparams, ONNX, GGUF, .npy or .npz file, a tar, tar.gz or zip
archive, a name in the Hugging Face cache, a URL, or - for standard input.

Examples:
  loadcombine inspect ch_PP-OCRv4_det_infer.tar
  loadcombine verify model/
  loadcombine convert model/ half.pdiparams --dtype float16
  loadcombine diff model/ half.pdiparams
  loadcombine convert --help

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

void DescribeInspect(const Command& inspect, Arguments& arguments) {
  inspect.AddOpeningOptions();
  inspect.AddPath("MODEL", arguments.model, "The model to read");
  inspect->add_flag("--totals", arguments.totals,
                    "Total the parameters and bytes by layer and by dtype");
  inspect
      ->add_option("--depth", arguments.depth,
                   "Like --totals, with the first N parts of each name as its layer")
      ->type_name("N")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  inspect.AddExamples({"ch_PP-OCRv4_det_infer.tar", "model.safetensors --json",
                       "model.safetensors --totals", "model.safetensors --depth 2"});
}

CLI::Option* DescribeSums(const Command& command, Arguments& arguments) {
  return command.AddFile("--sums", "FILE", arguments.sums,
                         "Verify against this SHA256SUMS, Git LFS pointer, or folder of pointers");
}

void DescribeVerify(const Command& verify, Arguments& arguments) {
  verify.AddOpeningOptions();
  verify.AddReadingOptions();
  DescribeSums(verify, arguments);
  verify->add_flag("--scan", arguments.scan, "Warn of NaNs, infinities and long runs of zeros");
  verify.AddExamples({"model/", "google-bert/bert-base-uncased --scan",
                      "model.tar --sums SHA256SUMS",
                      "- --program inference.pdmodel < inference.pdiparams"});
}

void AddTolerance(const Command& command, const char* name, double& value, const char* help) {
  const auto take = [name, &value](double number) {
    if (!std::isfinite(number) || number < 0)
      throw CLI::ValidationError(name, "expected a finite number that is not negative");
    value = number;
  };
  command->add_option_function<double>(name, take, help)->type_name("X");
}

void DescribeDiff(const Command& diff, Arguments& arguments) {
  diff.AddOpeningOptions();
  diff.AddPath("A", arguments.model, "The first model");
  diff.AddPath("B", arguments.other, "The second model");
  diff->add_option(
          "--rename", arguments.rename,
          Cat("First apply a table of rules to A: a file, auto, or one of ", PresetNames()))
      ->type_name("PRESET|FILE");
  AddTolerance(diff, "--atol", arguments.compare.atol,
               "Let values differ by this much, as in numpy.isclose (default: 0)");
  AddTolerance(diff, "--rtol", arguments.compare.rtol,
               "And by this fraction of B's value (default: 0)");
  diff->add_flag("--pairs", arguments.list_pairs, "List each pair, and how it was made");
  diff.AddExamples({"model/ best.pdparams   # an export and its checkpoint",
                    "model/ half.pdiparams --rtol 1e-3 --atol 1e-7",
                    "resnet.pt resnet.pdparams --rename torch-to-paddle",
                    "old.safetensors new.safetensors --json"});
}

void DescribeCast(const Command& command, Arguments& arguments) {
  ConvertOptions& options = arguments.convert.options;
  command.AddChoice("--dtype", "float64|float32|float16|bfloat16|float8_e4m3fn|float8_e5m2",
                    options.dtype, ParseFloatingType, "Cast floating-point tensors");
  command
      ->add_option("--keep-dtype", options.keep_dtype,
                   "Do not cast the tensors whose names match; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->needs("--dtype");
}

void DescribeDevice(const Command& command, Arguments& arguments) {
  command->add_option("--device", arguments.device, "Where the tensors go; NAME is a plug-in's")
      ->type_name("cpu|cuda:N|NAME:N");
  command
      ->add_option("--device-plugin", arguments.device_plugins,
                   Cat("Load this shared library for --device; may be repeated, or listed in ",
                       kPluginsVariable))
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void DescribeLoad(const Command& load, Arguments& arguments) {
  load.AddOpeningOptions();
  load.AddReadingOptions();
  DescribeCast(load, arguments);
  load->add_flag("--fp16", arguments.fp16, "Cast floating-point tensors to float16")
      ->excludes("--dtype");
  DescribeDevice(load, arguments);
  load.AddChoice(
      "--mode", "auto|copy|direct|map", arguments.mode, ParseMode,
      "copy reads through the page cache, and direct around it; map gives views of the file");
  load->add_flag("--no-verify", arguments.no_verify, "Skip the checksums of the tensors");
  load->add_flag("--verify-mapped", arguments.verify_mapped,
                 "With --mode map, read the mapped payloads to verify their checksums")
      ->excludes("--no-verify");
  load->add_flag("--verify-all", arguments.verify_all,
                 "Also verify the files against the hashes that exist, as verify does")
      ->excludes("--no-verify");
  DescribeSums(load, arguments)->excludes("--no-verify");
  load->add_option("--only", arguments.only,
                   "Load only the records whose names match; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  load.AddExamples({"model/inference", "model/ --dtype bfloat16 --device cuda:0 --json",
                    "model/ --mode map --only 'conv2d_*'",
                    "model/ --device-plugin libloadcombine_opencl.so --device opencl:0"});
}

void DescribeBench(const Command& bench, Arguments& arguments) {
  constexpr int kMaxRuns = 1000;
  constexpr double kMaxRestSeconds = 600;
  bench.AddOpeningOptions();
  bench.AddReadingOptions();
  DescribeCast(bench, arguments);
  DescribeDevice(bench, arguments);
  bench->add_option("--runs", arguments.runs, "Time each load N times (default: 3)")
      ->type_name("N")
      ->check(CLI::Range(1, kMaxRuns).description(""));
  bench
      ->add_option("--rest", arguments.rest_seconds,
                   "Let freed memory lie idle this long before each first load (default: 2.2)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, kMaxRestSeconds).description(""));
  bench.AddExamples({"model/   # drops the model's files from the page cache, for cold loads",
                     "model.safetensors --dtype bfloat16 --runs 5 --json"});
}

// The options that convert and export-tagger share.
void DescribeWriting(const Command& command, Arguments& arguments) {
  ConvertOptions& options = arguments.convert.options;
  DescribeCast(command, arguments);
  command.AddPairs("--metadata", "KEY=VALUE", options.metadata, "Store a string");
  command->add_flag("--dry-run", options.dry_run, "Print what would happen, and write nothing");
}

// `group` is their heading in the help.
void DescribeTaggerParts(const Command& command, TaggerExportOptions& tagger, const char* group) {
  command.AddFile("--navec", "PACK", tagger.navec, "The navec pack with the tagger's embeddings")
      ->group(group);
  command
      ->add_option("--eps", tagger.eps, "The epsilon of a state dict's batch norms (default: 1e-5)")
      ->type_name("X")
      ->group(group);
  command->add_option("--padding", tagger.padding, "Check that its convolutions have this padding")
      ->type_name("N")
      ->group(group);
  command->add_option("--navec-id", tagger.navec_id, "Check that the navec pack has this id")
      ->type_name("ID")
      ->group(group);
}

void DescribeExportTagger(const Command& command, Arguments& arguments) {
  command.AddOpeningOptions();
  command.AddPath("IN", arguments.model,
                  "A slovnet pack, or a state dict in any checkpoint format");
  command.AddPath("OUT", arguments.other, "The combined file to write");
  DescribeWriting(command, arguments);
  DescribeTaggerParts(command, arguments.convert.tagger, "Options");
  command.AddPairs(
      "--vocab", "NAME=FILE", arguments.convert.vocab_files,
      "A state dict's vocabularies: shape, tag or rel, and word if there is no --navec");
  command.AddExamples(
      {"slovnet_ner_news_v1.tar ner.pdiparams --navec navec_news_v1.tar",
       "last.pt ner.pdiparams --navec navec.tar --vocab shape=shapes.txt --vocab tag=tags.txt"});
}

void DescribeConvert(const Command& convert, Arguments& arguments) {
  frontend::ConvertRequest& request = arguments.convert;
  convert.AddOpeningOptions();
  convert.AddPath("IN", arguments.model, "The model to read");
  convert.AddPath(
      "OUT", arguments.other,
      "The file to write, or IN again: .safetensors, .pdparams, or else a combined file");
  DescribeWriting(convert, arguments);
  convert.AddPairs("--vocab", "NAME=FILE", request.vocab_files,
                   "Add or replace a vocabulary, from vocab.txt or vocab.json");
  convert.AddFile("--tokenizer", "SOURCE", request.tokenizer,
                  "Store a whole tokenizer, from anything that tokenize takes");
  convert->add_flag("--plain", arguments.plain, "Write Paddle's exact bytes, with no index")
      ->excludes("--metadata", "--tokenizer");
  convert.AddExactVocab();
  CLI::Option* rename =
      convert
          ->add_option("--rename", arguments.rename,
                       Cat("Apply a table of rules: a file, auto, or one of ", PresetNames()))
          ->type_name("PRESET|FILE");
  convert
      .AddEither("--keep-heads,!--drop-heads", arguments.keep_heads,
                 "Keep or drop the pre-training heads, whatever the rules say")
      ->needs(rename);
  convert.AddFile("--for", "PROGRAM", request.options.for_program,
                  "Write the variables of this Paddle program, so that it loads OUT");
  DescribeTaggerParts(convert, request.tagger, "Options that run export-tagger instead");
  convert.AddExamples({"model/ model/   # adds names and checksums; Paddle still reads it",
                       "model/ half.pdiparams --dtype float16", "model/ weights.safetensors",
                       "FacebookAI/roberta-base bert.pdiparams --rename auto",
                       "bert/ bert.pdiparams --tokenizer bert/"});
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
                       "Truncate to N tokens, overriding the tokenizer; 0 never truncates")
          ->type_name("N")
          ->check(CLI::Range(0, INT32_MAX).description(""));
  tokenize->add_flag("--pad", text.pad, "Pad to that length")->needs(length);
  tokenize->add_flag("--pairs", text.pairs, "Each text is a pair, separated by a tab");
  tokenize->add_flag("--no-special", text.no_special, "Leave out special tokens such as [CLS]");
  tokenize->add_flag("--decode", text.decode,
                     "Turn lists of ids back into text, with controls escaped; --json is exact");
  tokenize.AddChoice("--clean", "none|whitespace|lower|canonicalize", text.tokenizer.cleaning,
                     CleaningFromName, "Clean each text first");
  tokenize.AddEither("--lowercase,!--cased", text.tokenizer.lowercase,
                     "For a bare WordPiece vocabulary, override the detected casing");
  tokenize->add_option("--vocabulary", text.tokenizer.vocabulary, "Use this record of a model")
      ->type_name("KEY");
  tokenize
      ->add_option("--tiktoken", text.tokenizer.tiktoken,
                   "For a tiktoken file, whose pattern and special tokens to use")
      ->type_name(text::TiktokenEncodingNames("|"));
  tokenize->add_flag("--template", text.show_template,
                     "TOKENIZER is a class, such as ClipTokenizer: print its YAML settings");
  tokenize.AddExamples({"bert.pdiparams 'Hello, world!' --explain",
                        "tokenizer.json --max-length 128 --pad --json < lines.txt",
                        "ClipTokenizer --template"});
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
  CLI::Option* pinyin =
      condition.AddFile("--pinyin", "DIR", options.pinyin, "The folder of pypinyin");
  condition->add_flag("--keep-han", options.keep_han, "Do not write Han characters as pinyin")
      ->excludes(pinyin);
  condition.AddEither("--legacy,!--no-legacy", options.legacy,
                      "Whether a dummy space follows each added token");
  condition->add_option("--max-len", options.max_len, "The most tokens in a text (default: 3000)")
      ->type_name("N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  condition.AddChoice("--overflow", "warn|truncate|fail", options.overflow, OverflowFromName,
                      "What to do with a longer text");
  condition.AddExamples({"tokenizer.model --added-tokens added_tokens.yaml '[verse] la la'"});
}

void DescribeTag(const Command& tag, Arguments& arguments) {
  tag.AddPath("MODEL", arguments.model, "A tagger that export-tagger wrote");
  DescribeTextInput(tag, arguments);
  tag->add_flag("--conllu", arguments.text.conllu, "Print CoNLL-U, for morphology and syntax")
      ->excludes("--json");
  tag.AddChoice("--mode", "auto|copy|direct|map", arguments.mode, ParseMode,
                "map starts fastest, but verifies no checksums");
  tag.AddExamples({"ner.pdiparams --json < news.txt", "syntax.pdiparams --conllu < sentences.txt"});
}

// CLI11 would list the second of "--yes,!--no" as "--no{false}".
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    return absl::StrReplaceAll(Formatter::make_option_name(option, is_positional),
                               {{"{false}", ""}});
  }
};

struct Subcommand {
  const char* name;
  const char* summary;
  void (*describe)(const Command&, Arguments&);
  Runner run;
};

constexpr Subcommand kSubcommands[] = {
    {"inspect", "List the records of a model", DescribeInspect, RunInspect},
    {"verify", "Check a model against its hashes and checksums, and print its digest",
     DescribeVerify, RunVerify},
    {"load", "Load a model into memory and time it", DescribeLoad, RunLoad},
    {"bench", "Time cold, first and repeated loads in each mode, and choose one", DescribeBench,
     RunBench},
    {"convert", "Write a model as a combined, safetensors or .pdparams file", DescribeConvert,
     RunConvert},
    {"diff", "Tell whether two models are the same", DescribeDiff, RunDiff},
    {"tokenize", "Turn texts into ids", DescribeTokenize, RunTokenize},
    {"condition", "Turn lyrics and prompts into a Llama model's ids", DescribeCondition,
     RunCondition},
    {"tag", "Find entities, morphology or syntax in Russian", DescribeTag, RunTag},
    {"export-tagger", "Write a slovnet model and its embeddings as one file, for tag",
     DescribeExportTagger, RunExportTagger},
};

void DescribeCompletion(CLI::App& completion, Arguments& arguments) {
  completion.add_option("SHELL", arguments.shell, "The shell to print it for")
      ->required()
      ->type_name("bash|zsh|fish")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}).description(""));
  completion.footer(R"(Examples:
  source <(loadcombine completion bash)   # in ~/.bashrc
  source <(loadcombine completion zsh)    # in ~/.zshrc, after compinit
  loadcombine completion fish > ~/.config/fish/completions/loadcombine.fish)");
  completion.callback([&arguments] { arguments.run = RunCompletion; });
}

void CheckStandardInputHasOneUse(const CLI::App& command, const Arguments& arguments) {
  const TextArguments& text = arguments.text;
  const bool reads_lines = command.get_option_no_throw("TEXT") != nullptr && text.texts.empty() &&
                           !text.info && !text.save;
  if (reads_lines && arguments.model == "-")
    throw CLI::ValidationError("the model and the texts cannot both come from standard input");
}

Place PlaceOf(const Arguments& arguments) {
  const DeviceChoice choice = OrThrow(ChooseDevice(arguments.device, arguments.device_plugins));
  if (choice.place) return *choice.place;
  throw CLI::ValidationError(
      "--device",
      Cat("expected ", choice.forms, "; other kinds need --device-plugin or ", kPluginsVariable));
}

}  // namespace

void DescribeOptions(CLI::App& app, Arguments& arguments) {
  app.formatter(std::make_shared<HelpFormatter>());
  app.footer(kOverview);
  app.set_version_flag("--version", Cat("loadcombine ", kVersion));
  app.require_subcommand(0, 1);
  for (const Subcommand& each : kSubcommands) {
    const Command command(app, each.name, each.summary, arguments);
    each.describe(command, arguments);
    command->callback([&arguments, &each, command] {
      CheckStandardInputHasOneUse(*command, arguments);
      arguments.place = PlaceOf(arguments);
      arguments.run = each.run;
    });
  }
  DescribeCompletion(*app.add_subcommand("completion", "Print a script for tab completion"),
                     arguments);
}

// CLI11 would read a text such as "[verse]" as a list, and ignores "--" once it has seen a text.
// Such words are escaped with a leading NUL, which no real argument has, and restored when stored.
void ParseLiterally(CLI::App& app, std::vector<std::string> words) {
  const auto restore = [](const std::string& word) {
    return word.substr(word.starts_with('\0') ? 1 : 0);
  };
  for (CLI::App* command : app.get_subcommands({})) {
    for (CLI::Option* option : command->get_options()) option->transform(restore);
  }
  const auto last_of_options = std::ranges::find(words, "--");
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (word->starts_with('[') || (word > last_of_options && word->starts_with('-')))
      word->insert(0, 1, '\0');
  }
  if (last_of_options != words.end()) words.erase(last_of_options);
  std::ranges::reverse(words);
  app.parse(words);
}

}  // namespace loadcombine::cli
