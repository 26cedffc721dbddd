#include "serialize/load/pipeline.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <utility>

#include "core/interruption.h"
#include "core/parallel.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/format/block_sums.h"
#include "serialize/format/runs.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/load/cast_rules.h"
#include "serialize/load/chunk_schedule.h"
#include "serialize/load/range_verifier.h"
#include "serialize/load/selector.h"
#include "serialize/load/slow_chunks.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

const DenseTensor& TensorOf(const Value& value) {
  const auto* rows = std::get_if<SelectedRows>(&value);
  return rows != nullptr ? rows->value : std::get<DenseTensor>(value);
}

// Brings mapped bytes into the page cache. A mount that fails gives an error to a read, and SIGBUS
// to a mapping. So what the load itself will touch there is read first, even without a prefetcher.
absl::Status FetchMapped(const Record& record, std::uint64_t offset, std::size_t bytes,
                         const Strategy& strategy, bool is_touched) {
  const ByteSource& source = *record.source;
  if (is_touched && source.reads_ahead() && !strategy.prefetchers.contains(&source)) {
    std::vector<std::byte> discarded(bytes);
    return ReadExactly(record, offset, discarded);
  }
  const absl::Status status = strategy.Prefetch(record, offset, bytes);
  return status.ok() ? status : Annotate(Describe(record), status);
}

// Plans batches of records, and moves their payloads to a destination on several threads.
class Mover {
 public:
  // Borrows all but `casts`, and adds to `loaded`.
  Mover(const LoadOptions& options, CastRules casts, const Limits& limits, Destination& destination,
        Loaded& loaded, const ReadAhead* ahead = nullptr)
      : options_(options),
        casts_(std::move(casts)),
        limits_(limits),
        destination_(destination),
        loaded_(loaded),
        ahead_(ahead) {}

  // Moves the selected records as one batch.
  absl::Status MoveAll(std::vector<Record> records) {
    LC_ASSIGN_OR_RETURN(loaded_.records, Select(std::move(records), options_.selection));
    std::uint64_t total = 0;
    for (const Record& record : loaded_.records) total += LoadedBytes(record);
    total_ = total;
    LC_RETURN_IF_ERROR(MoveBatch(loaded_.records));
    return ReportProgress();
  }

  // A stream gives a payload only right after its header, so each record is a batch.
  absl::Status MoveWhileWalking(const Model& model) {
    LC_ASSIGN_OR_RETURN(Selector selector, Selector::For(options_.selection));
    const auto move = [&](const Record& record) -> absl::Status {
      LC_ASSIGN_OR_RETURN(std::optional<Record> chosen, selector.Apply(record));
      if (!chosen) return ReportProgress();
      loaded_.records.push_back(*std::move(chosen));
      return MoveBatch(std::span(loaded_.records).last(1));
    };
    LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WalkRecords(model, move));
    LC_RETURN_IF_ERROR(CheckKeepDtype(options_.keep_dtype, records));
    LC_RETURN_IF_ERROR(selector.CheckEveryPatternMatched());
    return ReportProgress();
  }

 private:
  absl::Status MoveBatch(std::span<const Record> records) {
    Stopwatch stopwatch;
    loaded_.values.resize(loaded_.values.size() + records.size());
    Batch batch{records, std::span(loaded_.values).last(records.size())};
    RangeVerifier verifier;
    LC_ASSIGN_OR_RETURN(const Workload workload, PartitionRecords(batch, verifier));

    const Strategy strategy = ChooseStrategy(workload, options_);
    LC_ASSIGN_OR_RETURN(const Layout layout, destination_.ChooseLayout(strategy));
    LC_ASSIGN_OR_RETURN(batch.plan, Plan::For(workload.copied, layout));
    LC_RETURN_IF_ERROR(ClaimMemory(batch));
    std::optional<SlowChunks> slow;
    if (strategy.reads_ahead) {
      slow.emplace(batch.plan, batch.vocabs,
                   strategy.may_read_in_place && destination_.fills_in_place(),
                   ReadAheadOptions{.threads = options_.threads, .is_needed = true});
    }
    const std::size_t workers = ChooseWorkers(batch, strategy);
    const std::size_t in_place = slow ? slow->in_place_count() : 0;
    loaded_.threads = std::max(workers, std::min(workers + in_place, strategy.max_waiting_threads));
    LC_RETURN_IF_ERROR(destination_.Reserve(batch, loaded_.threads));
    LoadReport& report = loaded_.report;
    report.method = strategy.method;
    report.reason = strategy.reason;
    report.plan_time += stopwatch.Lap();

    const PrefetchThreads prefetch_threads(strategy.ahead);
    LC_RETURN_IF_ERROR(ReadMapped(batch, workload.mapped, strategy, verifier));
    absl::Status status = RunWorkers(batch, strategy, workers, slow ? &*slow : nullptr, verifier);
    status.Update(destination_.Wait());
    LC_RETURN_IF_ERROR(status);
    LC_RETURN_IF_ERROR(destination_.CommitBatch(batch));
    report.move_time += stopwatch.Lap();
    return absl::OkStatus();
  }

  // Lists the batch's vocabularies, maps what can be mapped, and chooses the casts of the rest.
  absl::StatusOr<Workload> PartitionRecords(Batch& batch, RangeVerifier& verifier) {
    Workload workload{.allocates_on_host = destination_.allocates_on_host(), .ahead = ahead_};
    workload.copied.reserve(batch.records.size());
    for (const Record& record : batch.records) {
      if (record.unsupported) return CheckSupported(record);
      LC_RETURN_IF_ERROR(CheckInterruptionAt(batch.IndexOf(record)));
      bool is_mapped = false;
      if (record.kind == RecordKind::kVocab) {
        batch.vocabs.push_back(&record);
      } else {
        const absl::StatusOr<Conversion> conversion = casts_.ConversionOf(record);
        if (!conversion.ok()) return Annotate(Describe(record), conversion.status());
        if (options_.mode == LoadMode::kMap && LoadedBytes(record) > 0) {
          LC_ASSIGN_OR_RETURN(is_mapped, TryToMap(batch, record, *conversion));
        }
        (is_mapped ? workload.mapped : workload.copied).push_back({&record, *conversion});
      }
      if (!IsToBeVerified(record, is_mapped)) continue;
      loaded_.checked_bytes += LoadedBytes(record);
      verifier.Require(record);
    }
    workload.vocabs = batch.vocabs.size();
    return workload;
  }

  // By default that excludes what the caller has asked not to read: a mapped tensor, and the rest
  // of a slice's range.
  bool IsToBeVerified(const Record& record, bool is_mapped) const {
    if (!options_.check_sums || (!record.seal && !record.range_checksums)) return false;
    return options_.verify_mapped || (!is_mapped && (record.seal || !IsPartialSlice(record)));
  }

  absl::StatusOr<bool> TryToMap(const Batch& batch, const Record& record,
                                const Conversion& conversion) {
    MappedView view =
        conversion.is_copy() ? destination_.Map(record) : MappedView{.refusal = "it is cast"};
    if (!view.refusal.empty()) {
      const auto index = static_cast<std::size_t>(&record - loaded_.records.data());
      loaded_.copied.push_back({index, view.refusal});
      return false;
    }
    LC_RETURN_IF_ERROR(SetTensorValue(record, record.dtype, std::move(view.bytes), Place(),
                                      batch.ValueOf(record)));
    loaded_.mapped_bytes += LoadedBytes(record);
    return true;
  }

  // Mapped tensors are read only to bring a cold file into the cache, or to be verified.
  absl::Status ReadMapped(const Batch& batch, std::span<const TensorRead> mapped,
                          const Strategy& strategy, RangeVerifier& verifier) {
    const bool verifies = options_.check_sums && options_.verify_mapped;
    if (!verifies && (options_.map_lazily || strategy.prefetchers.empty())) {
      for (const TensorRead& read : mapped) done_ += LoadedBytes(*read.record);
      return absl::OkStatus();
    }

    LC_ASSIGN_OR_RETURN(const Plan plan, Plan::For(mapped, {.alignment = kChecksumBlockBytes}));
    std::vector<PartialSums> sums(std::min(plan.chunk_count(), strategy.max_waiting_threads));
    const auto read_chunk = [&](std::size_t index, std::size_t worker) {
      for (const Piece& piece : plan.ChunkAt(index).pieces) {
        const Record& record = *piece.transfer->record;
        const std::uint64_t offset = Runs(record).OffsetOf(piece.source_offset);
        const bool is_touched = verifies && (record.seal || RangeHolding(record) != nullptr);
        LC_RETURN_IF_ERROR(
            FetchMapped(record, record.offset + offset, piece.source_bytes, strategy, is_touched));
        const std::span<const std::byte> bytes(
            TensorOf(batch.ValueOf(record)).data() + piece.source_offset, piece.source_bytes);
        if (verifies && record.seal) LC_RETURN_IF_ERROR(VerifyInPlace(record, offset, bytes));
        if (const ChecksummedRange* range = verifies ? RangeHolding(record) : nullptr)
          AddToSums(sums[worker], *range, record.offset + offset, bytes);
        done_ += piece.source_bytes;
      }
      return worker == 0 ? ReportProgress() : absl::OkStatus();
    };
    LC_RETURN_IF_ERROR(ParallelFor(plan.chunk_count(), sums.size(), read_chunk));
    for (PartialSums& each : sums) verifier.Add(std::move(each));
    return absl::OkStatus();
  }

  absl::Status ClaimMemory(const Batch& batch) {
    host_bytes_ += destination_.HostBytes(batch);
    absl::Status status = limits_.Check(Limit::kMemory, host_bytes_);
    if (status.ok() || batch.records.empty()) return status;
    return Annotate(batch.records.front().source->name(), status);
  }

  std::size_t ChooseWorkers(const Batch& batch, const Strategy& strategy) const {
    const std::size_t tasks = batch.vocabs.size() + batch.plan.chunk_count();
    if (tasks <= 1) return 1;
    for (const auto& source : SourcesOf(batch.records)) {
      if (!source->size()) return 1;  // A stream is read in order.
    }
    return std::min({tasks, strategy.max_threads, destination_.max_workers()});
  }

  // The tasks are the destination's Start, then the vocabularies, then the chunks. A vocabulary is
  // one long task, so it goes early, and the chunks even out the threads' loads. If some chunks
  // are requests of their own, all the chunks go first instead, and on more threads.
  absl::Status RunWorkers(const Batch& batch, const Strategy& strategy, std::size_t workers,
                          const SlowChunks* slow, RangeVerifier& verifier) {
    std::vector<RunReader> readers;
    while (readers.size() < loaded_.threads) readers.emplace_back(options_.check_sums, &strategy);

    const auto move = [&](std::size_t chunk, std::size_t worker) {
      LC_RETURN_IF_ERROR(MoveChunk(batch, chunk, worker, readers[worker]));
      return worker == 0 ? ReportProgress() : absl::OkStatus();
    };
    std::size_t chunks = batch.plan.chunk_count();
    if (slow != nullptr && slow->in_place_count() > 0) {
      LC_RETURN_IF_ERROR(slow->MoveAll(readers.size(), workers, move));
      chunks = 0;
    }

    const std::size_t first_chunk = 1 + batch.vocabs.size();
    ChunkSchedule schedule(batch.plan, workers);
    const auto run = [&](std::size_t task, std::size_t worker) {
      if (task == 0) return destination_.Start(batch);
      if (task >= first_chunk) return move(schedule.Take(task - first_chunk, worker), worker);
      LC_RETURN_IF_ERROR(MoveVocab(batch, *batch.vocabs[task - 1], readers[worker]));
      return worker == 0 ? ReportProgress() : absl::OkStatus();
    };
    absl::Status status = ParallelFor(first_chunk + chunks, workers, run);
    if (status.ok()) status = verifier.Run(readers);
    loaded_.checked_bytes -= verifier.unverified_bytes();

    for (const RunReader& reader : readers) {
      loaded_.report.direct_bytes += reader.direct_bytes();
      loaded_.report.realigned_bytes += reader.realigned_bytes();
      loaded_.overflows += reader.overflows();
    }
    return status;
  }

  absl::Status MoveVocab(const Batch& batch, const Record& record, RunReader& reader) {
    std::string entries(record.bytes, '\0');
    LC_RETURN_IF_ERROR(reader.Read(record, 0, std::as_writable_bytes(std::span(entries))));
    LC_RETURN_IF_ERROR(destination_.TakeVocab(batch, record, entries));
    done_ += record.bytes;
    return absl::OkStatus();
  }

  absl::Status MoveChunk(const Batch& batch, std::size_t index, std::size_t worker,
                         RunReader& reader) {
    const Chunk chunk = batch.plan.ChunkAt(index);
    LC_RETURN_IF_ERROR(destination_.Fill(batch, chunk, worker, reader));
    std::uint64_t bytes = 0;
    for (const Piece& piece : chunk.pieces) bytes += piece.source_bytes;
    done_ += bytes;
    return absl::OkStatus();
  }

  absl::Status ReportProgress() const {
    if (!options_.progress || options_.progress({done_, total_})) return absl::OkStatus();
    return absl::CancelledError("the load was cancelled");
  }

  const LoadOptions& options_;
  CastRules casts_;
  const Limits& limits_;
  Destination& destination_;
  Loaded& loaded_;
  const ReadAhead* ahead_;  // The caller's, if it has one.
  std::atomic<std::uint64_t> done_ = 0;
  std::optional<std::uint64_t> total_;
  std::uint64_t host_bytes_ = 0;  // Claimed by all the batches so far.
};

}  // namespace

absl::StatusOr<Loaded> RunPipeline(const Model& model, const LoadOptions& options,
                                   Destination& destination) {
  LC_ASSIGN_OR_RETURN(CastRules casts, CastRules::For(options));
  Stopwatch stopwatch;
  Loaded loaded;
  Mover mover(options, std::move(casts), model.limits, destination, loaded);
  if (CanSeek(model)) {
    LC_ASSIGN_OR_RETURN(std::vector<Record> records, WalkRecords(model));
    LC_RETURN_IF_ERROR(CheckKeepDtype(options.keep_dtype, records));
    LC_RETURN_IF_ERROR(mover.MoveAll(std::move(records)));
  } else {
    LC_RETURN_IF_ERROR(mover.MoveWhileWalking(model));
  }

  LoadReport& report = loaded.report;
  report.index_time = stopwatch.Lap() - report.plan_time - report.move_time;
  RestoreSources(loaded.records);
  destination.Commit(loaded);
  return loaded;
}

absl::StatusOr<Loaded> RunPipeline(std::vector<Record> records, const LoadOptions& options,
                                   const Limits& limits, Destination& destination,
                                   const ReadAhead* ahead) {
  LC_ASSIGN_OR_RETURN(CastRules casts, CastRules::For(options));
  Loaded loaded;
  LC_RETURN_IF_ERROR(Mover(options, std::move(casts), limits, destination, loaded, ahead)
                         .MoveAll(std::move(records)));
  RestoreSources(loaded.records);
  destination.Commit(loaded);
  return loaded;
}

}  // namespace loadcombine
