// `convert` and `export-tagger`, from the names of files to the written result. Every decision is
// made here; the command and Python only fill in a request and present the result.
//
// A request's callbacks run on the calling thread. Calls that write different files may overlap.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "convert/write/output_path.h"
#include "frontend/advice.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/tagger/export.h"

namespace loadcombine::frontend {

using ModelOpener = std::function<absl::StatusOr<Model>(const OpenOptions&)>;

struct ConvertRequest {
  std::filesystem::path in;  // Empty for a buffer or a stream, which only `open_model` can open.
  std::filesystem::path out;
  OpenOptions opening;              // Its `layer_names` is ignored.
  std::optional<bool> layer_names;  // By default true, unless `out` is a combined file.
  ConvertOptions options;           // Its `warn` and its `must_` fields are ignored.
  std::map<std::string, std::filesystem::path> vocab_files;
  std::optional<std::filesystem::path> tokenizer;
  TaggerExportOptions tagger;  // Its `vocabs` and `opening` are taken from the fields above.

  // Optional, for sources that only the front end can read. They replace OpenAnyModel(in), except
  // in an export, and Tokenizer::Load(tokenizer).
  ModelOpener open_model;
  std::function<absl::StatusOr<Attachment>()> pack_tokenizer;

  // Required. Gets each warning as it arises, and ends the conversion by returning a failure.
  WarningHandler warn;
  OptionNames option_names;
};

struct ConvertResult {
  Model input;
  OutputPath output;
  Converted converted;  // Its warnings have been passed to `warn`.
};

// Converts `in`. A request in the first release's spelling of an export is passed on to
// ExportTaggerFiles.
absl::StatusOr<ConvertResult> ConvertFiles(const ConvertRequest& request);

// Exports `in`, a slovnet pack or state dict, as a tagger. It never overwrites one of its inputs.
absl::StatusOr<ConvertResult> ExportTaggerFiles(const ConvertRequest& request);

// Whether a failure is that of a request whose own fields conflict, whatever the files hold.
bool IsConflictingRequest(const absl::Status& status);

// Calls `open`, or else OpenAnyModel. If that fails on a tagger's pack, the error says so.
absl::StatusOr<Model> OpenInput(const std::filesystem::path& path, const OpenOptions& options,
                                const ModelOpener& open = nullptr);

}  // namespace loadcombine::frontend
