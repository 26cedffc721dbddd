#include "serialize/model/record_walker.h"

#include <limits>

#include "serialize/format/record_codec.h"
#include "serialize/io/file_type.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

// What `convert --dtype` makes of a variable, and the Paddle plugin casts back. In a plain file,
// which has no names, another dtype more likely means another model.
bool IsHalved(const Record& record, const RecordSpec& spec) {
  return record.seal != nullptr &&
         (record.dtype == DataType::kFloat16 || record.dtype == DataType::kBFloat16) &&
         (spec.dtype == DataType::kFloat32 || spec.dtype == DataType::kFloat64);
}

}  // namespace

RecordWalker::RecordWalker(const Model& model, const ModelPart& part, bool diagnoses)
    : model_(model), part_(part), diagnoses_(diagnoses), cursor_(*part.source) {}

absl::StatusOr<bool> RecordWalker::Next(Record& record) {
  const absl::StatusOr<std::string_view> ahead =
      cursor_.Peek(seen_ == 0 ? kHeadBytes : kMaxPaddingBytes + 1);
  if (!ahead.ok()) return Annotate(part_.source->name(), ahead.status());
  if (seen_ == 0) head_ = *ahead;
  if (seen_ > 0 && ahead->size() <= kMaxPaddingBytes) tail_ = *ahead;

  const bool expects_more = part_.expected && seen_ < part_.expected->size();
  const RecordSpec* spec = expects_more ? &(*part_.expected)[seen_] : nullptr;
  Locate(spec, record);
  if (ahead->empty()) return AtEnd(record);
  if (part_.expected && !expects_more) return TrailingData(record);

  // A tensor's first eight bytes would pass for an empty vocabulary.
  const bool expects_vocab = spec != nullptr && spec->kind == RecordKind::kVocab;
  if (expects_vocab && StartsAsTensor()) return WrongKind(*spec, record, Unavailable(""));

  if (const std::optional<WalkFailure> failure = ReadRecord(spec, record)) {
    if (spec != nullptr && !expects_vocab && diagnoses_ && IsParseError(failure->error) &&
        IsVocabAt(record.header_offset))
      return WrongKind(*spec, record, failure->error);
    const bool is_no_record =
        failure->problem == Problem::kUnknownKind || failure->problem == Problem::kFragment;
    if (!is_no_record || index_checker_.record_count() != seen_) return Report(*failure);
    WalkFailure junk = Failure(Problem::kTrailingData, record);
    junk.expected_records = junk.found_records = seen_;
    return ReportWithTrailingBytes(junk);
  }
  const std::optional<Problem> mismatch = spec != nullptr ? Compare(*spec, record) : std::nullopt;
  if (!mismatch) return true;

  WalkFailure failure = Failure(*mismatch, record);
  failure.spec = *spec;
  if (SkipPayload(record).ok()) CountToEnd(failure).IgnoreError();
  return Report(failure);
}

absl::Status RecordWalker::SkipPayload(const Record& record) {
  absl::Status status =
      cursor_.Skip(record.offset + record.bytes - cursor_.offset(), "the payload");
  if (!status.ok()) return Report(Failure(Problem::kCutPayload, record, std::move(status)));
  ++seen_;
  return absl::OkStatus();
}

// Fills in what is known before the header is read.
void RecordWalker::Locate(const RecordSpec* spec, Record& record) const {
  record.source = part_.source;
  record.number = seen_;
  record.header_offset = cursor_.offset();
  if (spec == nullptr) return;
  record.kind = spec->kind;
  record.name = spec->name;
  record.vocab_mode = spec->vocab_mode;
}

absl::StatusOr<bool> RecordWalker::AtEnd(const Record& next) const {
  if (const std::uint64_t count = index_checker_.record_count().value_or(0); seen_ < count) {
    WalkFailure failure = Failure(Problem::kFewerThanIndexed, next);
    failure.expected_records = count;
    return Report(failure);
  }
  if (!part_.expected && seen_ == 0) return Report(Failure(Problem::kEmpty, next));
  if (part_.expected && seen_ < part_.expected->size())
    return Report(Failure(Problem::kFewerThanExpected, next));
  return false;
}

// Without a spec, the record's kind is told by its content.
std::optional<WalkFailure> RecordWalker::ReadRecord(const RecordSpec* spec, Record& record) {
  const Limits& limits = model_.limits;
  Problem problem = Problem::kBadHeader;
  const auto read = [&]() -> absl::Status {
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, seen_ + 1));
    if (spec == nullptr) {
      LC_ASSIGN_OR_RETURN(record.kind, GuessKind(cursor_));
    }

    std::optional<HeaderExtension> extension;
    absl::Status status = ReadHeader(cursor_, limits, record, extension);
    const bool is_vocab = record.kind == RecordKind::kVocab;
    if (!status.ok() && is_vocab && spec == nullptr && !extension && IsParseError(status))
      problem = Problem::kUnknownKind;
    // A vocabulary's extension comes before its entries, so it can name a record with bad ones. If
    // it fails its checksum, the count is not to be believed, nor that the entries end early.
    if (!status.ok() && IsParseError(status) && is_vocab && extension &&
        !extension->covered.empty())
      LC_RETURN_IF_ERROR(index_checker_.CheckHeaderSum(*extension));
    if (status.ok() || (extension && is_vocab))
      status.Update(index_checker_.Accept(extension, record));
    LC_RETURN_IF_ERROR(status);

    list_entries_ += record.rows.size();
    for (const auto& offsets : record.lod) list_entries_ += 1 + offsets.size();
    LC_RETURN_IF_ERROR(
        limits.Check(Limit::kMemory, kOffsetListCopies * sizeof(std::uint64_t) * list_entries_));

    problem = Problem::kCutPayload;
    return cursor_.Require(record.offset + record.bytes - cursor_.offset(), "the payload");
  };

  absl::Status status = read();
  if (status.ok()) return std::nullopt;
  if (spec == nullptr && !tail_.empty() && IsParseError(status)) problem = Problem::kFragment;
  return Failure(problem, record, DefaultToDamaged(std::move(status)));
}

std::optional<WalkFailure::Problem> RecordWalker::Compare(const RecordSpec& spec,
                                                          const Record& record) {
  if (record.kind != RecordKind::kVocab) {
    if (spec.shape && !Fits(record.shape, *spec.shape)) return Problem::kWrongShape;
    if (!Fits(record.dtype, spec) && !(model_.program && IsHalved(record, spec)))
      return Problem::kWrongDtype;
  }
  return IsMisnamed(record, spec) ? std::optional(Problem::kWrongName) : std::nullopt;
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

// Does not advance. A read that fails here fails again when the record is read.
bool RecordWalker::StartsAsTensor() {
  constexpr std::size_t kMaxHeaderBytes = 64 << 10;
  if (!cursor_.buffered().starts_with(std::string_view("\0\0\0\0", 4))) return false;
  const std::shared_ptr<ByteSource> start = OpenMemory(cursor_.Peek(kMaxHeaderBytes).value_or(""));
  Cursor cursor(*start);
  Record record;
  std::optional<HeaderExtension> extension;
  return ReadHeader(cursor, model_.limits, record, extension).ok();
}

// Few bytes are needed to pass for a vocabulary, so the end or another record must follow it.
bool RecordWalker::IsVocabAt(std::uint64_t offset) const {
  Cursor cursor(*part_.source);
  const auto reads = [&](RecordKind kind) {
    Record record{.header_offset = cursor.offset(), .kind = kind};
    std::optional<HeaderExtension> extension;
    return ReadHeader(cursor, model_.limits, record, extension).ok() &&
           (kind != RecordKind::kVocab || record.tokens > 0 || extension);
  };
  if (!cursor.Skip(offset, "the record").ok() || !reads(RecordKind::kVocab)) return false;
  return cursor.Peek(1).value_or("?").empty() ||
         reads(GuessKind(cursor).value_or(RecordKind::kDense));
}

// `error` gives the code, which is Paddle's for the same mistake.
absl::Status RecordWalker::WrongKind(const RecordSpec& spec, Record record,
                                     absl::Status error) const {
  record.kind = spec.kind == RecordKind::kVocab ? RecordKind::kDense : RecordKind::kVocab;
  WalkFailure failure = Failure(Problem::kWrongKind, record, std::move(error));
  failure.spec = spec;
  return Report(failure);
}

WalkFailure RecordWalker::Failure(Problem problem, const Record& record, absl::Status error) const {
  return {.problem = problem,
          .error = std::move(error),
          .record = record,
          .program = model_.program,
          .expected_records = part_.expected ? part_.expected->size() : 0,
          .head = head_,
          .tail = tail_};
}

// Walks on for as long as the source parses, and returns what stopped it.
absl::Status RecordWalker::CountToEnd(WalkFailure& failure) {
  while (true) {
    failure.found_records = seen_;
    LC_ASSIGN_OR_RETURN(const std::string_view ahead, cursor_.Peek(1));
    failure.is_count_exact = ahead.empty();
    if (ahead.empty()) return absl::OkStatus();

    Record record;
    Locate(nullptr, record);
    if (const std::optional<WalkFailure> bad = ReadRecord(nullptr, record)) return bad->error;
    LC_RETURN_IF_ERROR(SkipPayload(record));
  }
}

absl::Status RecordWalker::TrailingData(const Record& next) {
  WalkFailure failure = Failure(Problem::kTrailingData, next);
  if (const absl::Status stop = CountToEnd(failure); !IsParseError(stop))
    return Annotate(part_.source->name(), stop);
  return failure.found_records == next.number ? ReportWithTrailingBytes(failure) : Report(failure);
}

absl::Status RecordWalker::ReportWithTrailingBytes(WalkFailure& failure) {
  const auto size = part_.source->SkipTo(std::numeric_limits<std::int64_t>::max());
  if (!size.ok()) return Annotate(part_.source->name(), size.status());
  failure.trailing_bytes = *size - failure.record.header_offset;
  return Report(failure);
}

absl::Status RecordWalker::Report(const WalkFailure& failure) const {
  if (diagnoses_) return Diagnose(failure);
  return Annotate(Describe(failure.record),
                  failure.error.ok() ? Malformed("not as expected") : failure.error);
}

}  // namespace loadcombine
