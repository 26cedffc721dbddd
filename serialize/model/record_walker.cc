#include "serialize/model/record_walker.h"

#include <algorithm>
#include <limits>

#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/format/record_codec.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
bool Fits(const Shape& found, const Shape& expected) {
  return std::equal(
      found.begin(), found.end(), expected.begin(), expected.end(),
      [](std::int64_t dim, std::int64_t wanted) { return wanted < 0 || dim == wanted; });
}

bool Fits(DataType found, const RecordSpec& spec) {
  return found == spec.dtype.value_or(found) || (spec.or_any_floating && IsFloating(found));
}

RecordWalker::RecordWalker(const Model& model, const ModelPart& part, bool diagnoses)
    : model_(model), part_(part), diagnoses_(diagnoses), cursor_(*part.source) {}

absl::StatusOr<bool> RecordWalker::Next(Record& record) {
  const absl::StatusOr<std::string_view> ahead =
      cursor_.Peek(seen_ == 0 ? kHeadBytes : kMaxPaddingBytes + 1);
  if (!ahead.ok()) return Annotate(part_.source->name(), ahead.status());
  if (seen_ == 0) head_ = *ahead;
  if (seen_ > 0 && ahead->size() <= kMaxPaddingBytes) tail_ = *ahead;
  const bool at_end = ahead->empty();

  if (at_end && seen_ < index_checker_.record_count()) {
    return Unavailable(part_.source->name(), ": the data ends at offset ", cursor_.offset(),
                       ", after ", seen_, " of the ", *index_checker_.record_count(),
                       " records that its index counts; the file is incomplete");
  }
  if (!part_.expected && at_end) {
    if (seen_ == 0) return Unavailable(part_.source->name(), ": the file is empty; ", kWhyEmpty);
    return false;
  }
  if (part_.expected && seen_ == part_.expected->size()) {
    if (!at_end) return Explain(part_.source->name(), Surplus(), /*ends_early=*/false);
    return false;
  }

  const RecordSpec* spec = part_.expected ? &(*part_.expected)[seen_] : nullptr;
  const absl::Status status = ReadRecord(spec, record);
  if (at_end) {
    return Unavailable(
        Describe(record), ": the data ends after ", Counted(seen_, "record"), " but ",
        Expectation(), "; ",
        seen_ == 0 ? kWhyEmpty : "the file is incomplete or belongs to another model");
  }
  if (!status.ok() && spec == nullptr && !tail_.empty() && IsParseError(status)) {
    return Explain(
        part_.source->name(),
        Unavailable(Counted(tail_.size(), "byte"), " left over at offset ", record.header_offset,
                    ", too few for a record; the file is incomplete or damaged"),
        /*ends_early=*/true);
  }
  if (!status.ok()) return Explain(Describe(record), status, absl::IsUnavailable(status));
  if (spec != nullptr) LC_RETURN_IF_ERROR(HoldTo(*spec, record));
  return true;
}

absl::Status RecordWalker::HoldTo(const RecordSpec& spec, const Record& record) {
  const bool is_tensor = record.kind != RecordKind::kVocab;
  if (is_tensor && spec.shape && !Fits(record.shape, *spec.shape)) {
    return Mismatch(record,
                    Cat("shape ", ToString(record.shape), " where ", ToString(*spec.shape)));
  }
  if (is_tensor && !Fits(record.dtype, spec)) {
    const DataType wanted = spec.dtype.value_or(record.dtype);
    return Mismatch(record, Cat("dtype ", NameOf(record.dtype), " where ", NameOf(wanted)),
                    IsFloating(record.dtype) && IsFloating(wanted)
                        ? Cat(", or have been cast; `loadcombine convert --dtype ", NameOf(wanted),
                              "` casts them back, but restores no lost digit")
                        : "");
  }
  if (!IsMisnamed(record, spec)) return absl::OkStatus();
  return Mismatch(record, Cat("this name where ", Printable(spec.name.value_or(""))));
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
  LC_RETURN_IF_ERROR(model_.limits.Check(Limit::kRecords, seen_ + 1));
  if (spec != nullptr) {
    record.kind = spec->kind;
    record.name = spec->name;
    record.vocab_mode = spec->vocab_mode;
  } else {
    LC_ASSIGN_OR_RETURN(record.kind, GuessKind(cursor_));
  }
  std::optional<Envelope> envelope;
  absl::Status status = ReadHeader(cursor_, model_.limits, record, envelope);
  if (!status.ok() && spec == nullptr && record.kind == RecordKind::kVocab && !envelope &&
      IsParseError(status)) {
    return Annotate("not a tensor, whose first four bytes are zero, nor a vocabulary", status);
  }
  // A vocabulary's entries come after its envelope, which can then name the record that is hit.
  if (status.ok() || (envelope && record.kind == RecordKind::kVocab))
    status.Update(index_checker_.Accept(envelope, record));
  LC_RETURN_IF_ERROR(status);
  list_entries_ += record.rows.size();
  for (const auto& offsets : record.lod) list_entries_ += 1 + offsets.size();
  LC_RETURN_IF_ERROR(
      model_.limits.Check(Limit::kMemory, kCopiesOfAList * sizeof(std::uint64_t) * list_entries_));
  return cursor_.Require(record.offset + record.bytes - cursor_.offset(), "the payload");
}

absl::Status RecordWalker::SkipPayload(const Record& record) {
  const absl::Status status =
      cursor_.Skip(record.offset + record.bytes - cursor_.offset(), "the payload");
  if (!status.ok()) return Explain(Describe(record), status, /*ends_early=*/true);
  ++seen_;
  return absl::OkStatus();
}

absl::Status RecordWalker::Mismatch(const Record& record, std::string_view difference,
                                    std::string_view other_cause) {
  const std::uint64_t count = SkipPayload(record).ok() ? CountToEnd().value_or(0) : 0;
  const bool counts_differ = count > 0 && part_.expected && count != part_.expected->size();
  return InvalidArgument(
      Describe(record), ": the file has ", difference, " is expected",
      model_.program ? Cat(" by ", Printable(model_.program->native())) : "",
      counts_differ ? Cat(", and ", Counted(count, "record"), " where ", Expectation()) : "",
      "; the parameters may belong to another model", other_cause);
}

absl::Status RecordWalker::Surplus() {
  const std::uint64_t offset = cursor_.offset();
  const std::uint64_t expected = seen_;
  const absl::StatusOr<std::uint64_t> count = CountToEnd();
  const std::uint64_t good = std::exchange(seen_, expected);
  if (!IsParseError(count.status())) return count.status();
  if (good > expected) {
    return Unavailable("the file has ", count.ok() ? "" : "at least ", Counted(good, "record"),
                       " but ", Expectation(), ", leaving data from offset ", offset,
                       " unread; the parameters may belong to another model");
  }
  LC_ASSIGN_OR_RETURN(const std::uint64_t size,
                      part_.source->SkipTo(std::numeric_limits<std::int64_t>::max()));
  return Unavailable(Counted(size - offset, "byte"), " left over at offset ", offset,
                     ", after the ", Counted(expected, "expected record"), "; the file is damaged");
}

// For a message only: how many records there are in all, if the rest parses.
absl::StatusOr<std::uint64_t> RecordWalker::CountToEnd() {
  while (true) {
    LC_ASSIGN_OR_RETURN(const std::string_view ahead, cursor_.Peek(1));
    if (ahead.empty()) return seen_;
    Record record;
    LC_RETURN_IF_ERROR(ReadRecord(nullptr, record));
    LC_RETURN_IF_ERROR(SkipPayload(record));
  }
}

std::string RecordWalker::Expectation() const {
  const std::size_t count = part_.expected ? part_.expected->size() : 0;
  if (model_.program) return Cat(Printable(model_.program->native()), " expects ", count);
  return Cat(count, count == 1 ? " was" : " were", " asked for");
}

// A file whose first record is bad is often no parameter file at all.
absl::Status RecordWalker::Explain(const std::string& place, const absl::Status& error,
                                   bool ends_early) const {
  if (!diagnoses_ || !IsParseError(error)) return Annotate(place, error);
  if (const auto diagnosis = seen_ == 0 ? DiagnoseNoRecords(head_) : std::nullopt) {
    return {error.code(), Cat(part_.source->name(), ": ", *diagnosis)};
  }
  const auto cause = DiagnoseDamage(*part_.source, {head_, tail_, ends_early});
  return {error.code(), Cat(place, ": ", error.message(), cause ? "; " + *cause : "")};
}

}  // namespace loadcombine
