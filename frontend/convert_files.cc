#include "frontend/convert_files.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "convert/formats/format.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/convert/vocab_file.h"
#include "loadcombine/tokenizer/tokenizer.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tagger/export/pack_check.h"
#include "text/tokenizer/import/file_names.h"

namespace loadcombine::frontend {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConflictPayload = "loadcombine/conflicting-request";

OpenOptions OpeningOf(const ConvertRequest& request, bool prefers_layer_names) {
  OpenOptions options = request.opening;
  options.layer_names = request.layer_names.value_or(prefers_layer_names);
  options.prefetch_bytes = request.options.dry_run ? 0 : kDefaultPrefetchBytes;
  options.uint16_as_bfloat16 |=
      OutputFormatOf(request.out).has_paddle_layout || request.options.for_program.has_value();
  return options;
}

absl::Status WarnAboutEach(const ConvertRequest& request,
                           const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) LC_RETURN_IF_ERROR(request.warn(warning));
  return absl::OkStatus();
}

// Whether `path` is the tokenizer's file, or one that would be read from its folder.
bool IsTokenizerFile(const fs::path& path, const fs::path& tokenizer) {
  const auto is_at = [&](const char* name) { return IsSameFile(tokenizer / name, path); };
  return IsSameFile(tokenizer, path) || std::ranges::any_of(text::kSentencePieceFileNames, is_at) ||
         std::ranges::any_of(text::kTiktokenFileNames, is_at) ||
         std::ranges::any_of(std::array{"vocab.txt", "merges.txt"}, is_at);
}

// Convert guards the files that it or the model reads. These are read before it is called, and a
// tokenizer may come from the very model that is rewritten.
absl::StatusOr<OutputPath> OutputOf(const ConvertRequest& request) {
  LC_ASSIGN_OR_RETURN(OutputPath output,
                      ResolveOutput(request.in.empty() ? "-" : request.in, request.out));
  if (!request.tokenizer || output.is_the_input ||
      !IsTokenizerFile(output.path, *request.tokenizer))
    return output;
  absl::Status conflict = InvalidArgument(
      Printable(StringOf(output.path)), ": the tokenizer is read from this; write to another file");
  conflict.SetPayload(kConflictPayload, {});
  return conflict;
}

bool ReplacesVocabFile(const ConvertRequest& request, const OutputPath& output) {
  const auto is_output = [&](const auto& vocab) { return IsSameFile(vocab.second, output.path); };
  return !output.is_stream && std::ranges::any_of(request.vocab_files, is_output);
}

absl::StatusOr<Attachment> PackTokenizer(const ConvertRequest& request) {
  if (request.pack_tokenizer) return request.pack_tokenizer();
  LC_ASSIGN_OR_RETURN(
      const Tokenizer tokenizer,
      Tokenizer::Load(request.tokenizer.value_or(""), {.limits = request.opening.limits}));
  LC_RETURN_IF_ERROR(WarnAboutEach(request, tokenizer.warnings()));
  return tokenizer.Pack();
}

// The steps that a conversion and an export share.
absl::StatusOr<ConvertResult> WriteModel(const ConvertRequest& request, Model model,
                                         OutputPath output, ConvertOptions options) {
  options.must_fit_program = output.is_the_input;
  options.must_match_format = true;
  options.warn = request.warn;
  if (request.tokenizer || request.pack_tokenizer) {
    LC_ASSIGN_OR_RETURN(options.attachments.emplace_back(), PackTokenizer(request));
  }

  absl::StatusOr<Converted> converted = Convert(model, output.path, options);
  LC_RETURN_IF_ERROR(WithProgramAdvice(model, converted.status(), request.option_names));
  if (converted->overflows > 0) {
    // The file is written, so this hint cannot stop anything, unlike the warnings that it follows.
    request.warn(Cat(request.option_names.keep_dtype, " leaves a tensor as it is")).IgnoreError();
  }
  return ConvertResult{std::move(model), std::move(output), *std::move(converted)};
}

// Every slovnet tagger has this tensor.
bool HoldsTaggerWeights(const fs::path& path, const OpenOptions& options) {
  const absl::StatusOr<Model> model = OpenAnyModel(path, options);
  if (!model.ok()) return false;
  return std::ranges::any_of(
      BuildIndex(*model).value_or(std::vector<Record>()),
      [](const Record& record) { return record.name == "encoder.layers.0.conv.weight"; });
}

// The first release exported with `convert`. A state dict that holds its embeddings needed only
// vocabularies there, whose names an ordinary model may use as well, so the content decides.
bool IsLegacyExport(const ConvertRequest& request) {
  const TaggerExportOptions& tagger = request.tagger;
  if (tagger.navec || tagger.eps || tagger.padding || tagger.navec_id) return true;

  const auto& vocabs = request.vocab_files;
  const bool has_labels = vocabs.contains("tag") || vocabs.contains("rel");
  if (request.in.empty() || !vocabs.contains("shape") || !has_labels) return false;

  // A pipe cannot be read twice. It counts as an export if it has exactly the three vocabularies
  // that one needs.
  const auto kind = LocalFiles().KindOf(request.in).value_or(FileTree::Kind::kAbsent);
  if (request.in == "-" || kind == FileTree::Kind::kOther)
    return vocabs.size() == 3 && vocabs.contains("word");
  return HoldsTaggerWeights(request.in, OpeningOf(request, false));
}

}  // namespace

absl::StatusOr<ConvertResult> ConvertFiles(const ConvertRequest& request) {
  if (IsLegacyExport(request)) return ExportTaggerFiles(request);

  const bool writes_combined = &OutputFormatOf(request.out) == &CombinedFormat();
  LC_ASSIGN_OR_RETURN(
      Model model, OpenInput(request.in, OpeningOf(request, !writes_combined), request.open_model));
  LC_RETURN_IF_ERROR(WarnAboutEach(request, model.warnings));
  LC_ASSIGN_OR_RETURN(OutputPath output, OutputOf(request));
  if (ReplacesVocabFile(request, output)) {
    return InvalidArgument(Printable(StringOf(output.path)),
                           ": a vocabulary is read from this; write to another file");
  }

  ConvertOptions options = request.options;
  for (const auto& [name, file] : request.vocab_files) {
    Vocab& vocab = options.vocabs[name];
    LC_ASSIGN_OR_RETURN(vocab, ReadVocabFile(file, request.opening.limits));
    if (auto warning = DroppedTokenWarning(Printable(StringOf(file)), vocab, request.option_names))
      LC_RETURN_IF_ERROR(request.warn(*warning));
  }
  return WriteModel(request, std::move(model), std::move(output), std::move(options));
}

absl::StatusOr<ConvertResult> ExportTaggerFiles(const ConvertRequest& request) {
  TaggerExportOptions tagger = request.tagger;
  tagger.vocabs = request.vocab_files;
  tagger.opening = OpeningOf(request, false);
  LC_ASSIGN_OR_RETURN(Model model, ExportTagger(request.in, tagger));
  LC_ASSIGN_OR_RETURN(OutputPath output, OutputOf(request));

  const auto is_output = [&](const fs::path& input) { return IsSameFile(input, output.path); };
  if (output.is_the_input || is_output(request.in) || (tagger.navec && is_output(*tagger.navec)) ||
      ReplacesVocabFile(request, output)) {
    return InvalidArgument(Printable(StringOf(output.path)),
                           ": the export reads this, and it would be lost; write to another file");
  }
  return WriteModel(request, std::move(model), std::move(output), request.options);
}

bool IsConflictingRequest(const absl::Status& status) {
  return status.GetPayload(kConflictPayload).has_value();
}

absl::StatusOr<Model> OpenInput(const fs::path& path, const OpenOptions& options,
                                const ModelOpener& open) {
  absl::StatusOr<Model> model = open ? open(options) : OpenAnyModel(path, options);
  if (!model.ok() && !path.empty()) LC_RETURN_IF_ERROR(CheckNotATaggerPack(path, options.limits));
  return model;
}

}  // namespace loadcombine::frontend
