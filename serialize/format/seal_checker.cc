#include "serialize/format/seal_checker.h"

#include "core/status.h"
#include "serialize/format/block_sums.h"
#include "serialize/format/note.h"

namespace loadcombine {

absl::Status IndexChecker::Accept(const std::optional<Envelope>& envelope, Record& record) {
  if (record.number == record_count_) {
    return DataLoss(Cat("the index counts only ", Counted(record.number, "record"),
                        "; something was appended to the file"));
  }
  if (record.number > 0 && envelope.has_value() != record_count_.has_value()) {
    return DataLoss(
        "the file mixes indexed and plain records; it is damaged, or joined from two files");
  }
  if (!envelope) return absl::OkStatus();

  if (HeaderSum(envelope->covered, previous_sum_) != envelope->sum) {
    return DataLoss(
        "the header fails its checksum; the file is damaged, or mixes parts of two files");
  }
  previous_sum_ = envelope->sum;
  LC_ASSIGN_OR_RETURN(Note note, ParseNote(envelope->note));
  if (note.name) record.name = note.name;
  if (record.number == 0) {
    if (note.record_count.value_or(0) == 0) return InvalidArgument("the index counts no records");
    record_count_ = note.record_count;
    metadata_ = std::make_shared<const Metadata>(std::move(note.metadata));
  }
  if (note.block_sums.size() != BlockCount(record.bytes) ||
      note.vocab_bytes.value_or(record.bytes) != record.bytes) {
    return DataLoss(Cat("the payload has ", Counted(record.bytes, "byte"),
                        ", which is not what the index says; the file is damaged"));
  }
  if (!keys_.insert(note.name.value_or(Cat(record.number))).second) {
    return InvalidArgument("the index gives two records the same name");
  }
  if (!record.vocab_mode) record.vocab_mode = note.vocab_mode;
  record.seal =
      std::make_shared<const BlockChecksums>(BlockChecksums{std::move(note.block_sums), metadata_});
  return absl::OkStatus();
}

}  // namespace loadcombine
