// The files that the ranks of one save wrote: opening them, and what they add to the result.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "convert/formats/format.h"
#include "convert/formats/shard_opener.h"

namespace loadcombine {

inline constexpr const char* kReplicasLeftOut = "other ranks saved replicas, and one is read";
inline constexpr const char* kCopiesLeftOut =
    "several ranks saved a value under one name, and only the first is read, though nothing says "
    "that they are equal";

// A name with one number in it, such as "__3.metadata". Nothing if `name` is not of that form.
std::optional<std::uint64_t> NumberBetween(std::string_view prefix, std::string_view name,
                                           std::string_view suffix);

// The tensors of one file, by name.
class StoredTensors {
 public:
  explicit StoredTensors(std::vector<Record> records);

  // A tensor can be taken once, so that it cannot stand for two pieces.
  absl::StatusOr<Record> Take(const std::string& name);

 private:
  std::unordered_map<std::string, Record> records_;
};

class RankFiles {
 public:
  // Borrows `limits`. `input` stands for the checkpoint, and has a directory.
  RankFiles(const InputFile& input, const Limits& limits);

  const std::shared_ptr<ByteSource>& input() const { return input_; }
  absl::StatusOr<std::vector<std::string>> ListFolder() const;

  // Announces a file of the checkpoint. All come before the first Open, since their number decides
  // whether they stay open.
  absl::Status Expect(std::string_view name);
  // Says that each expected file will go to Read, so that slow ones can be parsed side by side.
  void WillReadEach(const OpenOptions& options) { read_headers_ = HeaderReaderFor(options); }

  // An expected file, which can seek. Each is opened once. Errors name it.
  absl::StatusOr<std::shared_ptr<ByteSource>> Open(std::string_view name);
  // One that lists other files, and so is read before those are known.
  absl::StatusOr<std::shared_ptr<ByteSource>> OpenMetadata(const std::string& name);
  void WillOpenMetadata(const std::vector<std::string>& names) const;

  // Reads all of `source`, which must be of one of the `formats`. Errors name it.
  static absl::StatusOr<Checkpoint> Read(const std::shared_ptr<ByteSource>& source,
                                         std::initializer_list<std::string_view> formats,
                                         const OpenOptions& options, bool is_nested = false);
  // Takes the omissions, the warnings and the checksums of what Read gave.
  void Absorb(Checkpoint& part);

  void Omit(Omission omission) { omitted_.push_back(std::move(omission)); }
  void Warn(std::string warning) { warnings_.push_back(std::move(warning)); }
  // These run on several threads when the checkpoint is verified. `announce` adds what one reads.
  void AddChecksums(std::function<absl::Status()> verify,
                    std::function<void(ReadAhead&)> announce = nullptr) {
    checks_.push_back({std::move(verify), std::move(announce)});
  }

  // Adds all of the above to `whole`, and makes the checks that all formats share. An expected file
  // that was not needed, and that does not exist, is a defect.
  absl::StatusOr<Checkpoint> Finish(Checkpoint whole, const char* layout) &&;

 private:
  struct Check {
    std::function<absl::Status()> verify;
    std::function<void(ReadAhead&)> announce;
  };

  std::shared_ptr<ByteSource> input_;
  Directory directory_;
  const Limits& limits_;
  std::optional<ShardOpener> opener_;
  ShardOpener::HeaderReader read_headers_;
  std::map<std::string, std::shared_ptr<ByteSource>, std::less<>> files_;  // Null until opened.
  std::vector<ModelPart> parts_;
  std::vector<Omission> omitted_;
  std::vector<std::string> warnings_;
  std::vector<Check> checks_;
};

}  // namespace loadcombine
