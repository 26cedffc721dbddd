// A model: the sources that hold its records, and what is known of those records beforehand.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/byte_source.h"
#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/serialize/record.h"

namespace loadcombine {

struct ModelPart {
  std::shared_ptr<ByteSource> source;
  // Exactly the records that the source must hold. Without it, kinds are told by content; and in
  // a plain file nothing has a name, and a cut between two records does not show.
  std::optional<std::vector<RecordSpec>> expected;
};

// An entry or a range of bytes that a model's files hold, and that is not among its records.
struct Omission {
  std::string name;          // Of an entry or a member, as stored. For a range, a description.
  std::string reason;        // Safe to print.
  bool is_harmless = false;  // Model::warnings does not name it, as it was expected or not wanted.
  std::string file;          // Safe to print.
};

struct ModelIndex;  // Private to the library.
using ReadyIndex = ModelIndex;

// Every format opens as one of these, and every function takes any. Copies share the open files.
// Make one with OpenModel, OpenAnyModel or ModelFromRecords, or fill in `parts` with combined
// files.
struct Model {
  // One for a combined file, and one for each shard or for each variable that is stored apart.
  std::vector<ModelPart> parts;
  // Where the expectations came from, if from a program file.
  std::optional<std::filesystem::path> program;
  // What the user should hear about how the files were paired and what is left out. Safe to print.
  std::vector<std::string> warnings;
  // What indexing, loading, converting or comparing it may ask for.
  Limits limits;
  // Leave this as it is. It is set if the records were listed when the model was made, and a part's
  // `expected` then has no effect.
  std::shared_ptr<const ReadyIndex> index;
  // All that opening it passed over.
  std::vector<Omission> omitted;
};

// OpenOptions::prefetch_bytes for a call that reads a whole model in bounded memory.
inline constexpr std::uint64_t kDefaultPrefetchBytes = 128 << 20;

struct OpenOptions {
  // Use this program, from the local disk, instead of looking for one.
  std::optional<std::filesystem::path> program;
  // False reads a parameter file on its own, whatever lies beside it.
  bool find_program = true;
  // For the opening, and then for the model.
  Limits limits;

  // OpenModel ignores the rest, which are for OpenAnyModel.

  // Of a pickled checkpoint, read what lies under this key, such as "ema" or "optimizer.state", or
  // with "." all of it. By default that is its "state_dict", "model_state_dict" or "model", if any.
  // Of an ONNX model, "." reads the small constants too.
  std::optional<std::string> entry;
  // Name an exported model's records after their layers, if it has a .pdiparams.info file.
  bool layer_names = false;
  // Paddle stores bfloat16 as NumPy's uint16. Assume that where a safetensors file or a pickle does
  // not show who wrote it. Set this for tensors on their way to Paddle, which has no uint16.
  bool uint16_as_bfloat16 = false;

  // For both functions, if all of the model is about to be read. Where headers lie between the
  // payloads of a slow source, this much may be fetched along with them, and is kept until it is
  // read. At most half of the available memory is used: docs/guides/network.md.
  std::uint64_t prefetch_bytes = 0;
};

// Opens what the user would name: the parameter file, the program file, their common prefix, their
// folder, or "-" for standard input. Programs are recognised by content. The model keeps its files
// open, does not borrow `files`, and may be loaded by several threads at once unless it is a pipe.
// Unavailable if a file is missing, InvalidArgument if a program is damaged or several models fit.
absl::StatusOr<Model> OpenModel(const std::filesystem::path& path, const OpenOptions& options = {},
                                const FileTree& files = LocalFiles());

// The same for parameters that have no files beside them.
absl::StatusOr<Model> OpenModel(const std::shared_ptr<ByteSource>& source,
                                const OpenOptions& options = {});

// Reads and checks every header, and no payload. The records cover a combined file exactly. This
// uses up a pipe.
absl::StatusOr<std::vector<Record>> BuildIndex(const Model& model);

// For these two, `records` are the model's, or at least the first of them.

// "plain", "indexed", "safetensors", "torch", "pt2", "pdparams", "distcp", "distcp-safetensors",
// "dtensors", "npy", "npz", "onnx", "gguf", "tagger" or "records". Valid as long as the model.
std::string_view FormatOf(const Model& model, std::span<const Record> records);
// The strings that an indexed, safetensors, ONNX or GGUF file carries.
Metadata MetadataOf(const Model& model, std::span<const Record> records);

}  // namespace loadcombine
