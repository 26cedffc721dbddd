// The subcommands. Each returns what goes to stdout, and writes its warnings to stderr.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/convert_files.h"
#include "loadcombine/convert/diff.h"
#include "loadcombine/serialize/load.h"
#include "loadcombine/tokenizer/conditioner.h"

namespace loadcombine::cli {

struct TextArguments {
  std::vector<std::string> texts;
  TokenizerOptions tokenizer;
  ConditionerOptions conditioner;
  std::optional<std::string> added_tokens;
  std::optional<std::string> type_tokens;
  std::optional<std::string> save;
  std::optional<std::size_t> max_length;
  bool pad = false;
  bool pairs = false;
  bool no_special = false;
  bool explain = false;
  bool conllu = false;
  bool decode = false;
  bool info = false;
  bool show_template = false;
};

struct Outcome {
  std::string text;
  bool found_differences = false;
};

struct Arguments;
using Runner = absl::StatusOr<Outcome> (*)(const Arguments&);

struct Arguments {
  Runner run = nullptr;  // The subcommand.
  std::string model;
  std::string other;  // convert's OUT, and diff's B.
  std::string program;
  // Each is set if that argument was a URL, which has become a path in the tree.
  std::shared_ptr<const FileTree> model_tree, other_tree, program_tree;
  std::optional<std::string> entry;
  bool no_program = false;
  std::optional<bool> layer_names;
  bool json = false;
  bool exact_vocab = false;
  std::size_t threads = 0;
  Limits limits;

  bool totals = false;  // For inspect.
  std::optional<std::size_t> depth;

  std::string device = "cpu";
  std::vector<std::string> device_plugins;
  Place place;  // What those two come to.
  LoadMode mode = LoadMode::kAuto;
  bool fp16 = false;
  bool no_verify = false;
  bool no_io_uring = false;
  bool verify_mapped = false;
  bool verify_all = false;
  std::optional<std::filesystem::path> sums;
  bool scan = false;
  std::vector<std::string> only;

  std::size_t runs = 3;
  double rest_seconds = 2.2;
  std::vector<std::string> launcher, words;  // The command line, for another process to run.
  std::vector<std::string> trial;            // Set in such a run by bench: see bench/trial.h.

  frontend::ConvertRequest convert;  // For convert and export-tagger, and any --dtype.
  std::optional<std::string> rename;
  std::optional<bool> keep_heads;
  bool plain = false;

  CompareOptions compare;  // Without `rename`.
  bool list_pairs = false;

  TextArguments text;
  std::string shell;
};

void Warn(const std::string& warning);

// Opens a model that the command line names. The caller prints its warnings.
absl::StatusOr<Model> OpenArgument(const std::string& path, const Arguments& arguments,
                                   const FileTree& files = LocalFiles());
// Opens `arguments.model`, wherever it is, and prints its warnings.
absl::StatusOr<Model> OpenModelArgument(const Arguments& arguments);
LoadOptions LoadOptionsOf(const Arguments& arguments, LoadMode mode, Device device);

absl::StatusOr<Outcome> RunInspect(const Arguments& arguments);
absl::StatusOr<Outcome> RunVerify(const Arguments& arguments);
absl::StatusOr<Outcome> RunLoad(const Arguments& arguments);
absl::StatusOr<Outcome> RunBench(const Arguments& arguments);
absl::StatusOr<Outcome> RunConvert(const Arguments& arguments);
absl::StatusOr<Outcome> RunExportTagger(const Arguments& arguments);
absl::StatusOr<Outcome> RunDiff(const Arguments& arguments);

// These read text, and print their results as they go.
absl::StatusOr<Outcome> RunTokenize(const Arguments& arguments);
absl::StatusOr<Outcome> RunCondition(const Arguments& arguments);
absl::StatusOr<Outcome> RunTag(const Arguments& arguments);

}  // namespace loadcombine::cli
