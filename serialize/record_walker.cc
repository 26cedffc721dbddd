#include "serialize/record_walker.h"

#include <algorithm>
#include <limits>

#include "loadcombine/vocab/unicode.h"
#include "serialize/file_type.h"
#include "serialize/record_codec.h"

namespace loadcombine {
namespace {

bool Fits(const Shape& found, const Shape& expected) {
  return std::equal(
      found.begin(), found.end(), expected.begin(), expected.end(),
      [](std::int64_t dim, std::int64_t wanted) { return wanted < 0 || dim == wanted; });
}

std::optional<std::string> Difference(const Record& record, const RecordSpec& spec) {
  if (record.kind == RecordKind::kVocab) return std::nullopt;
  if (spec.shape && !Fits(record.shape, *spec.shape)) {
    return Cat("shape ", ToString(record.shape), " where ", ToString(*spec.shape));
  }
  if (spec.dtype && record.dtype != *spec.dtype) {
    return Cat("dtype ", NameOf(record.dtype), " where ", NameOf(*spec.dtype));
  }
  return std::nullopt;
}

}  // namespace

RecordWalker::RecordWalker(const Model& model, const ModelPart& part)
    : model_(model), part_(part), cursor_(*part.source) {}

absl::StatusOr<bool> RecordWalker::Next(Record& record) {
  const absl::StatusOr<std::string_view> ahead = cursor_.Peek(seen_ == 0 ? kHeadBytes : 1);
  if (!ahead.ok()) return Within(part_.source->name(), ahead.status());
  if (seen_ == 0) head_ = *ahead;
  const bool at_end = ahead->empty();

  if (at_end && seen_ < seals_.record_count()) {
    return Unavailable(part_.source->name(), ": the data ends at offset ", cursor_.offset(),
                       ", after ", seen_, " of the ", *seals_.record_count(),
                       " records that its index counts; the file is incomplete");
  }
  if (!part_.expected && at_end) {
    if (seen_ == 0) return Unavailable(part_.source->name(), ": the file is empty");
    return false;
  }
  if (part_.expected && seen_ == part_.expected->size()) {
    if (!at_end) return Explain(part_.source->name(), Surplus());
    return false;
  }

  const RecordSpec* spec = part_.expected ? &(*part_.expected)[seen_] : nullptr;
  const absl::Status status = ReadRecord(spec, record);
  if (at_end) {
    return Unavailable(Describe(record), ": the data ends after ", Counted(seen_, "record"),
                       " but ", Expectation(),
                       "; the file is incomplete or belongs to another model");
  }
  if (!status.ok()) return Explain(Describe(record), status);
  if (spec != nullptr) {
    if (const auto difference = Difference(record, *spec)) return Mismatch(record, *difference);
    if (IsMisnamed(record, *spec)) {
      return Mismatch(record, Cat("this name where ", Printable(spec->name.value_or(""))));
    }
  }
  return true;
}

// A framework may have renamed its variables, so names that come without a program show a mistake
// only where the stored one is wanted for another record.
bool RecordWalker::IsMisnamed(const Record& record, const RecordSpec& spec) {
  if (!spec.name || !record.name || record.name == spec.name) return false;
  if (model_.program) return true;
  if (expected_names_.empty()) {
    for (const RecordSpec& other : *part_.expected) {
      if (other.name) expected_names_.insert(*other.name);
    }
  }
  return expected_names_.contains(*record.name);
}

absl::Status RecordWalker::ReadRecord(const RecordSpec* spec, Record& record) {
  record.source = part_.source;
  record.number = seen_;
  record.header_offset = cursor_.offset();
  if (spec != nullptr) {
    record.kind = spec->kind;
    record.name = spec->name;
    record.vocab_mode = spec->vocab_mode;
  } else {
    LC_ASSIGN_OR_RETURN(record.kind, GuessKind(cursor_));
  }
  std::optional<Envelope> envelope;
  absl::Status status = ReadHeader(cursor_, record, envelope);
  if (!status.ok() && spec == nullptr && record.kind == RecordKind::kVocab && !envelope) {
    return Within("not a tensor, whose first four bytes are zero, nor a vocabulary", status);
  }
  // A vocabulary's entries come after its envelope, which can then name the record that is hit.
  if (status.ok() || (envelope && record.kind == RecordKind::kVocab))
    status.Update(seals_.Accept(envelope, record));
  LC_RETURN_IF_ERROR(status);
  return cursor_.Require(record.offset + record.bytes - cursor_.offset(), "the payload");
}

absl::Status RecordWalker::SkipPayload(const Record& record) {
  const absl::Status status =
      cursor_.Skip(record.offset + record.bytes - cursor_.offset(), "the payload");
  if (!status.ok()) return Within(Describe(record), status);
  ++seen_;
  return absl::OkStatus();
}

absl::Status RecordWalker::Mismatch(const Record& record, std::string_view difference) {
  const std::uint64_t count = SkipPayload(record).ok() ? CountToEnd().value_or(0) : 0;
  const bool counts_differ = count > 0 && part_.expected && count != part_.expected->size();
  return InvalidArgument(
      Describe(record), ": the file has ", difference, " is expected",
      model_.program ? Cat(" by ", Printable(model_.program->native())) : "",
      counts_differ ? Cat(", and ", Counted(count, "record"), " where ", Expectation()) : "",
      "; the parameters may belong to another model");
}

absl::Status RecordWalker::Surplus() {
  const std::uint64_t offset = cursor_.offset();
  const std::uint64_t expected = seen_;
  const std::optional<std::uint64_t> count = CountToEnd();
  seen_ = expected;
  if (count) {
    return Unavailable("the file has ", Counted(*count, "record"), " but ", Expectation(),
                       ", leaving data from offset ", offset,
                       " unread; the parameters may belong to another model");
  }
  LC_ASSIGN_OR_RETURN(const std::uint64_t size,
                      part_.source->SkipTo(std::numeric_limits<std::int64_t>::max()));
  return Unavailable(Counted(size - offset, "byte"), " left over at offset ", offset,
                     ", after the ", Counted(expected, "expected record"),
                     "; the file is damaged, or has padding such as decryption leaves");
}

// For a message only: how many records there are in all, if the rest parses.
std::optional<std::uint64_t> RecordWalker::CountToEnd() {
  while (true) {
    const absl::StatusOr<std::string_view> ahead = cursor_.Peek(1);
    if (ahead.ok() && ahead->empty()) return seen_;
    Record record;
    if (!ReadRecord(nullptr, record).ok() || !SkipPayload(record).ok()) return std::nullopt;
  }
}

std::string RecordWalker::Expectation() const {
  const std::size_t count = part_.expected ? part_.expected->size() : 0;
  if (model_.program) return Cat(Printable(model_.program->native()), " expects ", count);
  return Cat(count, count == 1 ? " was" : " were", " asked for");
}

// A file whose first record is bad is often no parameter file at all.
absl::Status RecordWalker::Explain(const std::string& place, const absl::Status& error) const {
  if (seen_ == 0) {
    if (const auto diagnosis = DiagnoseForeignFile(head_)) {
      return {error.code(), Cat(part_.source->name(), ": ", *diagnosis)};
    }
  }
  return Within(place, error);
}

}  // namespace loadcombine
