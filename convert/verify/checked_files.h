// Pairs the files of a model, and the others in its folder, with the hashes that they should have.
#pragma once

#include <vector>

#include "convert/verify/hashing_tree.h"
#include "convert/verify/hub_hashes.h"
#include "convert/verify/listed_hashes.h"

namespace loadcombine {

struct CheckedFile {
  enum class Role : std::uint8_t {
    kWeights,
    kModel,  // Anything else that the model is opened from, such as an index or a program.
    kOther,
  };

  std::filesystem::path path;
  Role role;
  std::shared_ptr<FileHasher> hasher;  // Started if there is a hash.
  std::vector<ExpectedHash> hashes;
  // The given list, if no name in it leads to this file. Any one of its hashes will do.
  std::vector<ExpectedHash> candidates;
  absl::Status unreadable;  // Only for kOther.

  bool has_expected_hash() const { return !hashes.empty() || !candidates.empty(); }
};

class CheckedFileFinder {
 public:
  // Borrows all three, and adds to `warnings`.
  CheckedFileFinder(const FileTree& tree, const HashOptions& options, const Limits& limits,
                    std::vector<std::string>& warnings)
      : tree_(tree), options_(options), hub_(limits, warnings), lists_(tree, limits, warnings) {}

  // Call this first, so that a bad list fails before any long work.
  absl::Status ReadGivenSums();

  // `model` is null if it has not opened. `local_program` is one that was not opened through
  // `opened`, and `folder` the one that the model was named by, or else empty.
  absl::StatusOr<std::vector<CheckedFile>> Find(
      const HashingTree& opened, const Model* model,
      const std::optional<std::filesystem::path>& local_program,
      const std::filesystem::path& folder) &&;

 private:
  absl::Status AddOpenedFiles(const HashingTree& opened, const Model* model);
  absl::Status AddLocalProgram(const std::filesystem::path& path);
  absl::Status AddOtherFiles();
  absl::Status FindHashes(CheckedFile& file, bool has_neighbours);
  absl::Status ApplyGivenSumsToWeights();

  const FileTree& tree_;
  const HashOptions& options_;
  HubHashes hub_;
  ListedHashes lists_;
  std::filesystem::path folder_;
  std::vector<CheckedFile> files_;
  std::map<std::filesystem::path, std::size_t> positions_;  // By normal path.
};

}  // namespace loadcombine
