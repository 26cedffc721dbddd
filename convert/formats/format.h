// The format seam. To add a format, make a folder here with its functions, and give it a row in
// table.cc. Every command and call then handles it.
//
// A reader only lists records. It reads no tensor: loading, slicing, casting, comparing and
// converting all work from the records. Where a tensor is not one run of row-major, little-endian
// bytes in the file, its record gets a source that yields such bytes: convert/views has those.
//
// A reader accounts for all of its file. Each entry and range of bytes is a record, an omission or
// an error. A tensor that cannot be loaded is still a record: see UnsupportedRecord.
#pragma once

#include <array>

#include "convert/archive/archive_reader.h"
#include "loadcombine/convert/nested.h"
#include "serialize/model/index.h"
#include "serialize/save/record_writer.h"

namespace loadcombine {

// The folder that a file lies in, and so its shards and its config.json.
struct Directory {
  const FileTree* tree;
  std::filesystem::path path;
};

// A file to recognise, and then to read.
struct InputFile {
  // Reads the head. A zip that cannot seek is read into memory. Errors name the source.
  static absl::StatusOr<InputFile> From(std::shared_ptr<ByteSource> source, const Limits& limits,
                                        std::optional<Directory> directory = std::nullopt);

  std::shared_ptr<ByteSource> source;  // It can seek by the time that a reader gets it.
  std::string head;                    // Its first kHeadBytes.
  std::shared_ptr<ZipListing> zip;     // Null unless it is a zip archive.
  std::optional<Directory> directory;  // Nothing for a stream or a buffer.
  bool stands_for_folder = false;      // Format::find_set chose it.
};

// What a reader returns. `format` may be left empty for the row's name.
struct Checkpoint : RecordList {
  // What the file shows of its uint16 tensors, which is how Paddle passes bfloat16 to NumPy.
  enum class UInt16 : std::uint8_t { kIntegers, kBFloat16, kLikelyIntegers, kLikelyBFloat16 };

  std::vector<Omission> omitted;      // With no file, unless it is another than the input.
  std::vector<std::string> warnings;  // Of anything else.
  std::vector<ModelPart> files;       // Set if the records lie in other files than the input.
  std::vector<ModelPart> side_files;  // Instead, if they lie in the input and in these.
  UInt16 uint16 = UInt16::kIntegers;

  // Only from Format::read_nested, and as in NestedModel.
  std::optional<Tree> tree;
  std::vector<Record> arrays;
};

struct WriteRequest {
  // All of them if the format lists_records_first, and in the order in which they will come.
  std::span<const Record> headers;
  Metadata metadata;
  std::map<std::string, std::string> variables;  // As in ModelInfo.
  bool indexed = true;                           // As in ConvertOptions.
  Limits limits;
};

// How to write a structure. The writer takes the values in this order, each once.
struct NestedWrite {
  std::vector<std::size_t> order;
  std::function<std::unique_ptr<FormatWriter>(ByteSink&)> make_writer;  // It borrows the sink.
};

// One row of the table. No function names the file in an error or a warning: its caller does.
struct Format {
  std::string_view name;
  // These only find files in a folder and choose a writer. What is read is told by its content.
  std::array<std::string_view, 4> suffixes;  // The unused ones are empty.

  // The first row that recognises a file reads it. An error only if the file cannot be examined.
  absl::StatusOr<bool> (*recognize)(const InputFile&);
  // Null only for Paddle's own files, which serialize/ parses as it loads them.
  absl::StatusOr<Checkpoint> (*read)(const InputFile&, const OpenOptions&) = nullptr;
  // Keeps the structure around the tensors. Null for a format that has none.
  absl::StatusOr<Checkpoint> (*read_nested)(const InputFile&, const OpenOptions&) = nullptr;
  // Null for a format that is only read. The writer borrows the sink.
  absl::StatusOr<std::unique_ptr<FormatWriter>> (*write)(ByteSink&, const WriteRequest&) = nullptr;
  // Null for a format that is written with no structure. The tree has passed a TreeWalk, and the
  // records are the headers of its values.
  absl::StatusOr<NestedWrite> (*write_nested)(const Tree&, std::span<const Record>,
                                              const Limits&) = nullptr;
  // For a checkpoint that is a set of files. Gets a folder's names, sorted. Gives the file that
  // stands for the set, and then those of the set that could pass for checkpoints themselves.
  std::vector<std::string> (*find_set)(std::span<const std::string> names) = nullptr;
  // The other files of this model, relative to its folder. They need not exist yet.
  absl::StatusOr<std::vector<std::string>> (*list_side_files)(const InputFile&,
                                                              const Limits&) = nullptr;

  // Abilities in reading.
  bool is_found_in_folders = false;  // A file with its suffix is taken for its folder's model.
  bool is_export = false;            // It is taken so only if the folder has no such file.
  bool has_entries = false;          // OpenOptions::entry chooses among its tensors.
  bool holds_objects = false;        // It can hold more than tensors, and only those are read.

  // Abilities in writing.
  bool holds_any_record = false;  // Vocabularies, LoD, SelectedRows and attachments too.
  bool holds_metadata = false;
  bool holds_raw_types = false;      // Some of them. The writer refuses the others.
  bool lists_records_first = false;  // Wider elements then go first, so that all stay aligned.
  bool has_paddle_layout = false;    // Its readers take linear layers' weights as in by out.
};

// A kind of file that is found among models. All but .pt2 have no row in the table.
struct ForeignSuffix {
  // What a combined file with this suffix gets from ConvertOptions::must_match_format.
  enum class AsOutput : std::uint8_t { kRefused, kWarned, kAllowed };

  std::string_view suffix;
  AsOutput as_output;
  std::string_view weights;  // What it is, if it shows that a folder has weights that are not read.
};

// Null for any other name.
const ForeignSuffix* ForeignSuffixOf(const std::filesystem::path& path);

// The table. Its last row is the combined format, which recognises any file.
std::span<const Format> AllFormats();
inline const Format& CombinedFormat() { return AllFormats().back(); }

// These two name the file in errors and warnings. The second takes a format that has a reader.
absl::StatusOr<const Format*> RecognizeFormat(const InputFile& file);
absl::StatusOr<Checkpoint> ReadCheckpoint(const Format& format, InputFile file,
                                          const OpenOptions& options);

// The row with this name, which must be in the table.
const Format& FormatNamed(std::string_view name);

// The writable format with the path's suffix, or else the combined one.
const Format& OutputFormatOf(const std::filesystem::path& path);

// Whether the suffix is that of a format which is_found_in_folders.
bool HasCheckpointName(const std::filesystem::path& path);

// The row that is_export and has the path's suffix, or null.
const Format* ExportFormatOf(const std::filesystem::path& path);

// What Format::list_side_files gives for a local file, and none for a format without that.
absl::StatusOr<std::vector<std::string>> SideFilesOf(const std::filesystem::path& path,
                                                     const Limits& limits);

// Whether the suffix is that of any row, or a foreign one that is refused as output.
bool HasKnownSuffix(const std::filesystem::path& path);

// Numbers the records, and makes the checks that all formats share. ReadCheckpoint does this,
// unless the reader gives `files`.
absl::Status CheckRecords(std::vector<Record>& records, std::uint64_t stored_bytes,
                          const Limits& limits);

// For readers: fails if the file goes on after its last tensor, which ends at `offset`.
absl::Status CheckEndsAt(ByteSource& file, std::uint64_t offset);

// For writers: fails for a vocabulary, a SelectedRows, a LoD, or a name that is not UTF-8.
absl::Status CheckIsBareTensor(const Record& record, std::string_view format);

// Fails if `options` ask for an entry of a file whose format has none.
absl::Status CheckEntry(const Format& format, const OpenOptions& options);

}  // namespace loadcombine
