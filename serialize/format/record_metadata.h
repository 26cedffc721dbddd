// What an indexed file adds to a record, as a protobuf message: docs/internals/file-format.md.
#pragma once

#include <absl/status/statusor.h>

#include <memory_resource>
#include <unordered_set>

#include "loadcombine/serialize/record.h"
#include "serialize/format/header_extension.h"

namespace loadcombine {

struct RecordMetadata {
  std::optional<std::string> name;
  std::vector<std::uint64_t> block_sums;
  // For a vocabulary only, whose header does not give its size.
  std::optional<VocabMode> vocab_mode;
  std::optional<std::uint64_t> vocab_bytes;
  // In the first record only.
  std::optional<std::uint64_t> record_count;
  Metadata file_metadata;
};

// The size does not depend on the values of the sums or the count, so a writer can fill them in
// later.
std::string EncodeRecordMetadata(const RecordMetadata& metadata);

// Unimplemented for a later version of the format.
absl::StatusOr<RecordMetadata> ParseRecordMetadata(std::string_view message);

// Verifies the records of one source against the rules of the indexed format, if it is in that
// format.
class IndexChecker {
 public:
  // Takes each record in turn, with its extension if it had one, and gives it the checksums, the
  // name and the vocabulary mode that the file states.
  absl::Status Accept(const std::optional<HeaderExtension>& extension, Record& record);

  // Fails if the next record's extension does not match its checksum.
  absl::Status CheckHeaderSum(const HeaderExtension& extension) const;

  // How many records the file says that it has. Nothing for a plain file.
  std::optional<std::uint64_t> record_count() const { return record_count_; }

 private:
  std::optional<std::uint64_t> record_count_;
  std::uint64_t previous_sum_ = 0;
  std::shared_ptr<const Metadata> file_metadata_;
  // In an arena, since Ctrl-C has to wait for them to be freed.
  std::pmr::monotonic_buffer_resource arena_{std::pmr::new_delete_resource()};
  std::pmr::unordered_set<std::pmr::string> keys_{&arena_};
};

}  // namespace loadcombine
