#include "serialize/load/demand.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/checksum.h"
#include "core/interruption.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "serialize/diagnosis/names.h"
#include "serialize/format/block_sums.h"
#include "serialize/format/runs.h"
#include "serialize/load/cast_rules.h"
#include "serialize/load/partial_sums.h"
#include "serialize/load/selector.h"
#include "serialize/load/target_matching.h"
#include "serialize/model/local_file_info.h"

namespace loadcombine {
namespace {

// When a selected record is read, or nothing if it is not.
using StageOfRecord = absl::FunctionRef<std::optional<std::uint32_t>(const Record&)>;

absl::StatusOr<Demand> ListedDemand(Model model) {
  LC_ASSIGN_OR_RETURN(RecordList list, ListRecords(model));
  return Demand{std::move(model), std::move(list)};
}

// Sets the range of payload that loading `record` reads.
void SetRangeOfWant(const Record& record, bool verifies, Want& want) {
  if (record.unsupported || LoadedBytes(record) == 0) return;
  const Runs runs(record);
  Interval span{runs.OffsetOf(0), runs.OffsetOf(LoadedBytes(record) - 1) + 1};
  if (verifies && record.seal) span = WholeBlocksOf(record, span);
  want.begin = span.begin;
  want.end = span.end;
}

absl::Status AddWants(const LoadOptions& options, StageOfRecord stage_of, Demand& demand) {
  const std::vector<Record>& records = demand.list.records;
  LC_ASSIGN_OR_RETURN(CastRules casts, CastRules::For(options));
  LC_RETURN_IF_ERROR(CheckKeepDtype(options.keep_dtype, records));
  LC_ASSIGN_OR_RETURN(Selector selector, Selector::For(options.selection));
  std::unordered_set<const ByteSource*> files;
  for (const ModelPart& part : demand.model.parts) files.insert(part.source.get());

  for (std::size_t position = 0; position < records.size(); ++position) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(position));
    LC_ASSIGN_OR_RETURN(std::optional<Record> record, selector.Apply(records[position]));
    const std::optional<std::uint32_t> stage = record ? stage_of(*record) : std::nullopt;
    if (!record || !stage) continue;

    Want want{.record = position, .stage = *stage, .verifies = options.check_sums};
    SetRangeOfWant(*record, options.check_sums, want);
    if (!record->unsupported) want.value_bytes = LoadedBytes(*record);
    if (record->kind != RecordKind::kVocab && !record->unsupported) {
      const absl::StatusOr<Conversion> conversion = casts.ConversionOf(*record);
      if (!conversion.ok()) return Annotate(Describe(*record), conversion.status());
      want.value_bytes = conversion->OutputBytes(want.value_bytes);
    }

    // A part of a derived payload, such as a transposed one, can cost as much to read as the whole,
    // and its checksums are of bytes that only its reader sees.
    const bool is_derived = !files.contains(record->source.get());
    const bool verifies_beyond_slice =
        options.verify_mapped && record->range_checksums && IsPartialSlice(*record);
    want.is_indivisible = is_derived || verifies_beyond_slice;
    demand.wants.push_back(want);
    demand.taken.push_back(*std::move(record));
  }
  return selector.CheckEveryPatternMatched();
}

// The order of load_into.cc: exact casts, and then for each pass the host's targets, a device's
// strided ones, and its others. A wrong stage would cost memory, and nothing else.
std::uint32_t StageOfAssignment(const Assignment& assignment) {
  const DataType from = assignment.record.dtype;
  const DataType to = assignment.target->dtype;
  if (from != to && !(IsFloating(from) && IsFloating(to))) return 0;
  const auto first = static_cast<std::uint32_t>(1 + 3 * assignment.pass);
  if (assignment.target->device.GetPlace().is_cpu()) return first;
  return first + (assignment.layout.is_row_major() ? 2 : 1);
}

class RunningDigest {
 public:
  template <typename Items>
  void AddAll(const Items& items) {
    hash_ = Xxh3(std::as_bytes(std::span(items)), hash_);
  }
  template <typename... Numbers>
  void Add(Numbers... numbers) {
    AddAll(std::array{static_cast<std::uint64_t>(numbers)...});
  }
  std::uint64_t hash() const { return hash_; }

 private:
  std::uint64_t hash_ = 0;
};

// False if the record has no checksums, or if finding them would take a read.
bool AddStoredChecksums(const Record& record, RunningDigest& digest) {
  if (record.seal) {
    digest.AddAll(record.seal->block_sums);
    return true;
  }
  if (record.unsupported || record.bytes == 0) return true;
  if (!record.range_checksums || record.range_checksums->ranges.empty()) return false;
  for (const auto& range : record.range_checksums->ranges) digest.Add(range->expected);
  if (const ChecksummedRange* range = RangeHolding(record))
    digest.Add(record.offset - range->offset);
  return true;
}

// Inode and device numbers are left out, since two machines may number one file differently.
bool AddFileStamp(const ByteSource& file, RunningDigest& digest) {
  if (file.is_remote()) return true;
  const std::optional<FileInfo> info = file.memory() ? std::nullopt : LocalFileInfoOf(file);
  if (!info) return false;
  digest.AddAll(StringOf(NormalAbsolutePath(PathInNameOf(file))));
  digest.Add(info->modified.count(), info->changed.count());
  if (const std::optional<FileRegion> region = file.file_region()) digest.Add(region->start);
  return true;
}

}  // namespace

absl::StatusOr<Demand> DemandOfLoad(Model model, const LoadOptions& options) {
  LC_ASSIGN_OR_RETURN(Demand demand, ListedDemand(std::move(model)));
  const auto vocabs_first = [](const Record& record) {
    return std::optional<std::uint32_t>(record.kind == RecordKind::kVocab ? 0 : 1);
  };
  LC_RETURN_IF_ERROR(AddWants(options, vocabs_first, demand));
  for (const Record& record : demand.taken) LC_RETURN_IF_ERROR(CheckSupported(record));
  return demand;
}

absl::StatusOr<Demand> DemandOfStream(Model model, const LoadOptions& options) {
  LC_ASSIGN_OR_RETURN(Demand demand, ListedDemand(std::move(model)));
  const auto in_file_order = [](const Record&) { return std::optional<std::uint32_t>(0); };
  LC_RETURN_IF_ERROR(AddWants(options, in_file_order, demand));
  return demand;
}

absl::StatusOr<Demand> DemandOfLoadInto(Model model, std::span<const TargetTensor> targets,
                                        const LoadIntoOptions& options) {
  LC_ASSIGN_OR_RETURN(Demand demand, ListedDemand(std::move(model)));
  LC_ASSIGN_OR_RETURN(std::vector<Record> selected,
                      Select(demand.list.records, options.load.selection));
  LC_ASSIGN_OR_RETURN(const Matching matching,
                      MatchTargets(std::move(selected), targets, options.strict));
  std::unordered_map<std::string, std::uint32_t> stages;
  for (const Assignment& assignment : matching.assignments)
    stages.emplace(KeyOf(assignment.record), StageOfAssignment(assignment));

  const auto stage_of = [&](const Record& record) {
    const auto found = stages.find(KeyOf(record));
    return found == stages.end() ? std::nullopt : std::optional(found->second);
  };
  LC_RETURN_IF_ERROR(AddWants(options.load, stage_of, demand));
  return demand;
}

absl::StatusOr<ModelDigests> DigestsOf(const Demand& demand) {
  RunningDigest layout;
  RunningDigest checksums;
  bool has_checksums = true;
  const std::vector<Record>& records = demand.list.records;
  for (const Record& record : records) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(&record - records.data()));
    layout.AddAll(KeyOf(record));
    layout.AddAll(TypeNameOf(record));
    layout.AddAll(record.shape);
    layout.AddAll(record.rows);
    for (const auto& level : record.lod) layout.AddAll(level);
    layout.Add(record.kind, record.bytes, record.height);
    has_checksums = has_checksums && AddStoredChecksums(record, checksums);
  }

  RunningDigest stamps;
  bool has_stamps = true;
  for (const ModelPart& part : demand.model.parts) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    layout.Add(part.source->size().value_or(0));
    has_stamps = has_stamps && AddFileStamp(*part.source, stamps);
  }
  return ModelDigests{layout.hash(), has_checksums ? std::optional(checksums.hash()) : std::nullopt,
                      has_stamps ? std::optional(stamps.hash()) : std::nullopt};
}

}  // namespace loadcombine
