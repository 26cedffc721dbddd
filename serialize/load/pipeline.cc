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
#include "serialize/io/while_unchanged.h"
#include "serialize/load/selector.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

// Plans batches of records, and moves their payloads to a destination on several threads.
class Mover {
 public:
  // Borrows all four, and adds to `loaded`.
  Mover(const LoadOptions& options, const Limits& limits, Destination& destination, Loaded& loaded)
      : options_(options), limits_(limits), destination_(destination), loaded_(loaded) {}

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
    LC_RETURN_IF_ERROR(WalkRecords(model, move).status());
    LC_RETURN_IF_ERROR(selector.CheckEveryPatternMatched());
    return ReportProgress();
  }

 private:
  absl::Status MoveBatch(std::span<const Record> records) {
    Stopwatch stopwatch;
    loaded_.values.resize(loaded_.values.size() + records.size());
    Batch batch{records, std::span(loaded_.values).last(records.size())};
    LC_ASSIGN_OR_RETURN(const std::vector<const Record*> tensors, PartitionRecords(batch));

    const Strategy strategy = ChooseStrategy(tensors, batch.vocabs.size(), options_);
    LC_ASSIGN_OR_RETURN(const Layout layout, destination_.ChooseLayout(strategy));
    LC_ASSIGN_OR_RETURN(batch.plan, Plan::For(tensors, options_, layout));
    LC_RETURN_IF_ERROR(ClaimMemory(batch));
    loaded_.threads = ChooseWorkers(batch, strategy);
    LC_RETURN_IF_ERROR(destination_.Reserve(batch, loaded_.threads));
    LoadReport& report = loaded_.report;
    report.method = strategy.method;
    report.reason = strategy.reason;
    report.plan_time += stopwatch.Lap();

    absl::Status status = RunWorkers(batch, strategy);
    status.Update(destination_.Wait());
    LC_RETURN_IF_ERROR(status);
    LC_RETURN_IF_ERROR(destination_.CommitBatch(batch));
    report.move_time += stopwatch.Lap();
    return absl::OkStatus();
  }

  // Lists the batch's vocabularies, and returns the tensors that the destination does not map.
  absl::StatusOr<std::vector<const Record*>> PartitionRecords(Batch& batch) {
    std::vector<const Record*> tensors;
    for (const Record& record : batch.records) {
      if (record.unsupported) return CheckSupported(record);
      LC_RETURN_IF_ERROR(CheckInterruptionAt(batch.IndexOf(record)));
      if (record.kind == RecordKind::kVocab) {
        batch.vocabs.push_back(&record);
      } else {
        LC_ASSIGN_OR_RETURN(const bool is_mapped,
                            destination_.TakeMapped(record, batch.ValueOf(record)));
        if (is_mapped) {
          done_ += LoadedBytes(record);
          loaded_.mapped_bytes += LoadedBytes(record);
          continue;
        }
        tensors.push_back(&record);
      }
      if (record.seal && options_.check_sums) loaded_.checked_bytes += LoadedBytes(record);
    }
    return tensors;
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
  // one long task, so it goes early, and the chunks even out the threads' loads.
  absl::Status RunWorkers(const Batch& batch, const Strategy& strategy) {
    const bool use_io_uring = strategy.method == ReadMethod::kDirectByIoUring;
    std::vector<RunReader> readers;
    while (readers.size() < loaded_.threads)
      readers.emplace_back(options_.check_sums, &strategy.direct_files, use_io_uring);

    const std::size_t first_chunk = 1 + batch.vocabs.size();
    const auto run = [&](std::size_t task, std::size_t worker) {
      if (task == 0) return destination_.Start(batch);
      LC_RETURN_IF_ERROR(task < first_chunk
                             ? MoveVocab(batch, *batch.vocabs[task - 1], readers[worker])
                             : MoveChunk(batch, task - first_chunk, worker, readers[worker]));
      return worker == 0 ? ReportProgress() : absl::OkStatus();
    };
    absl::Status status = ParallelFor(first_chunk + batch.plan.chunk_count(), readers.size(), run);

    for (const RunReader& reader : readers) {
      loaded_.report.direct_bytes += reader.direct_bytes();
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
  const Limits& limits_;
  Destination& destination_;
  Loaded& loaded_;
  std::atomic<std::uint64_t> done_ = 0;
  std::optional<std::uint64_t> total_;
  std::uint64_t host_bytes_ = 0;  // Claimed by all the batches so far.
};

absl::Status CheckCastOptions(const LoadOptions& options) {
  if (!options.dtype) return absl::OkStatus();
  if (options.fp16 != Fp16::kOff) return InvalidArgument("dtype and fp16 cannot both be given");
  if (IsFloating(*options.dtype)) return absl::OkStatus();
  return InvalidArgument("tensors can be cast only to a floating type, not to ",
                         NameOf(*options.dtype));
}

}  // namespace

absl::StatusOr<Loaded> RunPipeline(const Model& model, const LoadOptions& options,
                                   Destination& destination) {
  LC_RETURN_IF_ERROR(CheckCastOptions(options));
  Stopwatch stopwatch;
  Loaded loaded;
  Mover mover(options, model.limits, destination, loaded);
  if (CanSeek(model)) {
    LC_ASSIGN_OR_RETURN(std::vector<Record> records, BuildIndex(model));
    LC_RETURN_IF_ERROR(mover.MoveAll(std::move(records)));
  } else {
    LC_RETURN_IF_ERROR(mover.MoveWhileWalking(model));
  }

  LoadReport& report = loaded.report;
  report.index_time = stopwatch.Lap() - report.plan_time - report.move_time;
  destination.Commit(loaded);
  return loaded;
}

absl::StatusOr<Loaded> RunPipeline(std::vector<Record> records, const LoadOptions& options,
                                   const Limits& limits, Destination& destination) {
  LC_RETURN_IF_ERROR(CheckCastOptions(options));
  Loaded loaded;
  LC_RETURN_IF_ERROR(Mover(options, limits, destination, loaded).MoveAll(std::move(records)));
  destination.Commit(loaded);
  return loaded;
}

}  // namespace loadcombine
