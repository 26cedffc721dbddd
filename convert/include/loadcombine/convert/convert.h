// Rewrites a model as one combined file, plain or indexed.
#pragma once

#include <map>

#include "loadcombine/serialize/load.h"

namespace loadcombine {

struct ConvertOptions {
  // False gives the bytes that Paddle would write, with no names, checksums or metadata.
  bool indexed = true;
  // A floating type for all floating tensors. Values are rounded once, to nearest even.
  std::optional<DataType> dtype;
  // Each takes the place of the vocabulary with that key, or else goes where a program would expect
  // it: before the first record whose name sorts after its own.
  std::map<std::string, Vocab> vocabs;
  // The mode to record for the model's own vocabularies. By default theirs, or else kNfd.
  std::optional<VocabMode> vocab_mode;
  // Added to the model's own, over entries with the same keys.
  Metadata metadata;
  // Makes it an error, not a warning, if the result would not fit the model's program.
  bool must_fit_program = false;
  std::function<bool(const Progress&)> progress;  // As for a load.
};

struct Converted {
  // The headers that were written.
  std::vector<Record> records;
  // Values that were too large for `dtype`, and changes that the model's program does not expect.
  // Safe to print.
  std::vector<std::string> warnings;
  std::uint64_t overflows = 0;
};

// Reads the model once, in order, a megabyte at a time, and checks its checksums. `path` is
// replaced as by Save, and may be the model's own parameter file.
absl::StatusOr<Converted> Convert(const Model& model, const std::filesystem::path& path,
                                  const ConvertOptions& options = {});

}  // namespace loadcombine
