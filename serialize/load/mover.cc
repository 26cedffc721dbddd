#include "serialize/load/mover.h"

#include <algorithm>

#include "core/parallel.h"
#include "core/stopwatch.h"
#include "core/upload_policy.h"
#include "serialize/format/block_sums.h"
#include "serialize/format/record_codec.h"
#include "serialize/load/mapper.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

// Bounds the staging memory of a load onto a device, whatever the caller asks for.
constexpr std::size_t kMaxThreadsForDevice = 32;
// What cudaMalloc gives, and so what GPU libraries and DLPack count on.
constexpr std::size_t kDeviceAlignment = 256;

absl::Status MakeTensor(const Record& record, DataType dtype, Buffer buffer, const Place& place,
                        Value& value) {
  absl::StatusOr<DenseTensor> tensor =
      DenseTensor::FromBuffer(dtype, record.shape, std::move(buffer), place, record.lod);
  if (!tensor.ok()) return tensor.status();
  if (record.kind == RecordKind::kDense) {
    value = *std::move(tensor);
  } else {
    value = SelectedRows{record.rows, record.height, *std::move(tensor)};
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Mover::Move(std::span<const Record> records) {
  Stopwatch stopwatch;
  loaded_.values.resize(loaded_.values.size() + records.size());
  Batch batch{records, std::span(loaded_.values).last(records.size())};
  if (purpose_ == Purpose::kVerify) batch.block_sums.resize(records.size());
  LC_RETURN_IF_ERROR(SortAndMap(batch));

  const Strategy strategy = ChooseStrategy(batch.copied, batch.vocabs.size(), options_);
  LC_ASSIGN_OR_RETURN(const Layout layout, ChooseLayout(strategy));
  LC_ASSIGN_OR_RETURN(const Plan plan, Plan::For(batch.copied, options_, layout));
  LC_RETURN_IF_ERROR(ClaimMemory(batch, plan));
  loaded_.threads = ChooseWorkers(strategy, batch, plan);
  LC_ASSIGN_OR_RETURN(const auto destination, ChooseDestination(plan, loaded_.threads));
  LoadReport& report = loaded_.report;
  report.method = strategy.method;
  report.reason = strategy.reason;
  report.plan_time += stopwatch.Lap();

  absl::Status status = RunWorkers(plan, *destination, strategy, batch);
  status.Update(destination->Finish());
  LC_RETURN_IF_ERROR(status);
  LC_RETURN_IF_ERROR(Collect(plan, destination->TakeOutputs(), batch));
  report.page_time += destination->page_time();
  report.is_reload |= destination->is_reload();
  report.move_time += stopwatch.Lap();
  return absl::OkStatus();
}

absl::Status Mover::Collect(const Plan& plan, std::vector<Buffer> outputs, Batch& batch) {
  const Place place = options_.device.GetPlace();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Transfer& transfer = plan.transfers()[i];
    const std::size_t index = batch.IndexOf(transfer.record);
    if (purpose_ == Purpose::kVerify) {
      batch.block_sums[index] = std::move(outputs[i]);
    } else {
      LC_RETURN_IF_ERROR(MakeTensor(*transfer.record, transfer.conversion.to(),
                                    std::move(outputs[i]), place, batch.values[index]));
    }
  }
  for (std::size_t i = 0; i < batch.block_sums.size(); ++i) {
    const auto* sums = reinterpret_cast<const char*>(batch.block_sums[i].data());
    content_.append(EncodeHeader(batch.records[i])).append(sums, sums + batch.block_sums[i].size());
  }
  return absl::OkStatus();
}

bool Mover::uploads() const { return !options_.device.GetPlace().is_cpu(); }

absl::Status Mover::SortAndMap(Batch& batch) {
  const bool maps = options_.mode == LoadMode::kMap && options_.device.is_cpu_context();
  Mapper mapper;
  for (const Record& record : batch.records) {
    const bool is_vocab = record.kind == RecordKind::kVocab;
    std::optional<Buffer> view;
    if (maps && !is_vocab) {
      const absl::StatusOr<Conversion> conversion = ConversionFor(record.dtype, options_);
      if (conversion.ok() && conversion->is_copy()) view = mapper.ViewOf(record);
    }
    if (view) {
      done_ += view->size();
      loaded_.mapped_bytes += view->size();
      LC_RETURN_IF_ERROR(MakeTensor(record, record.dtype, *std::move(view), Place(),
                                    batch.values[batch.IndexOf(&record)]));
      continue;
    }
    (is_vocab ? batch.vocabs : batch.copied).push_back(&record);
    if (record.seal && options_.check_sums) loaded_.checked_bytes += LoadedBytes(record);
  }
  return absl::OkStatus();
}

absl::StatusOr<Layout> Mover::ChooseLayout(const Strategy& strategy) const {
  if (purpose_ == Purpose::kVerify) return Layout{.alignment = kChecksumBlockBytes};
  if (!uploads())
    return Layout{.slot_bytes = strategy.chunk_bytes,
                  .mirrors_disk_blocks = strategy.method != ReadMethod::kBuffered,
                  .small_chunk_bytes = strategy.small_chunk_bytes};
  const UploadPolicy policy = options_.device.GetUploadPolicy();
  LC_RETURN_IF_ERROR(CheckUploadPolicy(policy));
  return Layout{policy.slot_bytes, kDeviceAlignment, policy.cast_on_device};
}

absl::Status Mover::ClaimMemory(const Batch& batch, const Plan& plan) {
  // Wide keys, their spellings, the table, and the stored entries while they are parsed.
  constexpr std::uint64_t kBytesForEachStoredVocabByte = 6;
  for (const Record* vocab : batch.vocabs)
    host_bytes_ += kBytesForEachStoredVocabByte * vocab->bytes;
  if (purpose_ == Purpose::kVerify) {
    host_bytes_ += BlockCount(plan.image_bytes()) * sizeof(std::uint64_t);
  } else if (!uploads()) {
    host_bytes_ += plan.image_bytes();
  }
  const absl::Status status = limits_.Check(Limit::kMemory, host_bytes_);
  return status.ok() ? status : Annotate(batch.records.front().source->name(), status);
}

std::size_t Mover::ChooseWorkers(const Strategy& strategy, const Batch& batch,
                                 const Plan& plan) const {
  const std::size_t tasks = batch.vocabs.size() + plan.chunk_count();
  if (tasks <= 1) return 1;
  for (const auto& source : SourcesOf(batch.records)) {
    if (!source->size()) return 1;
  }
  return std::min({tasks, strategy.max_threads, uploads() ? kMaxThreadsForDevice : tasks});
}

absl::StatusOr<std::unique_ptr<Destination>> Mover::ChooseDestination(const Plan& plan,
                                                                      std::size_t workers) const {
  if (purpose_ == Purpose::kVerify) return SumsDestination(plan, workers);
  if (uploads()) return DeviceDestination(options_.device, plan, workers);
  return HostDestination(options_, plan);
}

absl::Status Mover::MoveVocab(RunReader& reader, const Record& record, Batch& batch) {
  std::string entries(record.bytes, '\0');
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(entries));
  LC_RETURN_IF_ERROR(reader.Read(record, 0, bytes));
  const VocabMode mode = options_.vocab_mode.value_or(record.vocab_mode.value_or(VocabMode::kNfd));
  absl::StatusOr<Vocab> vocab = ParseVocab(entries, record.tokens, mode);
  if (!vocab.ok()) return Annotate(Describe(record), vocab.status());
  batch.values[batch.IndexOf(&record)] = *std::move(vocab);
  if (purpose_ == Purpose::kVerify) {
    Buffer& sums = batch.block_sums[batch.IndexOf(&record)];
    LC_ASSIGN_OR_RETURN(sums,
                        CPUContext::Allocate(BlockCount(bytes.size()) * sizeof(std::uint64_t)));
    SumBlocks(bytes, reinterpret_cast<std::uint64_t*>(sums.data()));
  }
  done_ += record.bytes;
  return absl::OkStatus();
}

absl::Status Mover::RunWorkers(const Plan& plan, Destination& destination, const Strategy& strategy,
                               Batch& batch) {
  std::vector<RunReader> readers;
  while (readers.size() < loaded_.threads)
    readers.emplace_back(options_.check_sums, &strategy.direct_files, options_.use_io_uring);
  const auto move_chunk = [&](std::size_t chunk, std::size_t worker) {
    const std::vector<Piece> pieces = plan.PiecesOf(chunk);
    LC_RETURN_IF_ERROR(destination.Fill(worker, readers[worker], chunk, pieces));
    std::uint64_t bytes = 0;
    for (const Piece& piece : pieces) bytes += piece.source_bytes;
    done_ += bytes;
    return absl::OkStatus();
  };
  // Vocabularies go before the chunks: each is one long task, which the chunks can then even out.
  const std::size_t first_chunk = 1 + batch.vocabs.size();
  absl::Status status = ParallelFor(
      first_chunk + plan.chunk_count(), readers.size(), [&](std::size_t task, std::size_t worker) {
        if (task == 0) return destination.Start();
        LC_RETURN_IF_ERROR(task < first_chunk
                               ? MoveVocab(readers[worker], *batch.vocabs[task - 1], batch)
                               : move_chunk(task - first_chunk, worker));
        return worker == 0 ? Report() : absl::OkStatus();
      });
  for (const RunReader& reader : readers) {
    loaded_.report.direct_bytes += reader.direct_bytes();
    loaded_.overflows += reader.overflows();
  }
  return status;
}

absl::Status Mover::Report() const {
  if (!options_.progress || options_.progress({done_, total_})) return absl::OkStatus();
  return absl::CancelledError("the load was cancelled");
}

}  // namespace loadcombine
