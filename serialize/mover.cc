#include "serialize/mover.h"

#include <algorithm>

#include "core/cpu_count.h"
#include "core/parallel.h"
#include "serialize/block_sums.h"
#include "serialize/mapper.h"
#include "serialize/record_codec.h"

namespace loadcombine {
namespace {

// Beyond this, memory bandwidth is the limit and page faults only contend. A remote source gets
// this many whatever the CPUs, since its threads mostly wait.
constexpr std::size_t kMostThreadsByDefault = 16;
// Bounds the staging memory of a load onto a device, whatever the caller asks for.
constexpr std::size_t kMostThreadsForDevice = 32;
// What cudaMalloc gives, and so what GPU libraries and DLPack count on.
constexpr std::size_t kDeviceAlignment = 256;

absl::StatusOr<Value> MakeTensor(const Record& record, DataType dtype, Buffer buffer,
                                 const Place& place) {
  LC_ASSIGN_OR_RETURN(
      DenseTensor tensor,
      DenseTensor::FromBuffer(dtype, record.shape, std::move(buffer), place, record.lod));
  if (record.kind == RecordKind::kDense) return Value(std::move(tensor));
  return SelectedRows{record.rows, record.height, std::move(tensor)};
}

}  // namespace

absl::Status Mover::Move(std::span<const Record> records) {
  loaded_.values.resize(loaded_.values.size() + records.size());
  Batch batch{records, std::span(loaded_.values).last(records.size())};
  if (purpose_ == Purpose::kVerify) batch.block_sums.resize(records.size());
  LC_RETURN_IF_ERROR(SortAndMap(batch));

  LC_ASSIGN_OR_RETURN(const Layout layout, ChooseLayout());
  LC_ASSIGN_OR_RETURN(const Plan plan, Plan::For(batch.copied, options_.fp16, layout));
  loaded_.threads = ChooseWorkers(records, batch.vocabs.size() + plan.chunk_count());
  LC_ASSIGN_OR_RETURN(const auto destination, ChooseDestination(plan, loaded_.threads));
  absl::Status status = RunWorkers(plan, *destination, loaded_.threads, batch);
  status.Update(destination->Finish());
  LC_RETURN_IF_ERROR(status);

  const Place place = options_.device.GetPlace();
  std::vector<Buffer> outputs = destination->TakeOutputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Transfer& transfer = plan.transfers()[i];
    const std::size_t index = batch.IndexOf(transfer.record);
    if (purpose_ == Purpose::kVerify) {
      batch.block_sums[index] = std::move(outputs[i]);
    } else {
      LC_ASSIGN_OR_RETURN(
          batch.values[index],
          MakeTensor(*transfer.record, transfer.conversion.to(), std::move(outputs[i]), place));
    }
  }
  for (std::size_t i = 0; i < batch.block_sums.size(); ++i) {
    const auto* sums = reinterpret_cast<const char*>(batch.block_sums[i].data());
    content_.append(EncodeHeader(records[i])).append(sums, sums + batch.block_sums[i].size());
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
      const absl::StatusOr<Conversion> conversion = Conversion::For(record.dtype, options_.fp16);
      if (conversion.ok() && conversion->is_copy()) view = mapper.ViewOf(record);
    }
    if (view) {
      done_ += view->size();
      loaded_.mapped_bytes += view->size();
      LC_ASSIGN_OR_RETURN(batch.values[batch.IndexOf(&record)],
                          MakeTensor(record, record.dtype, *std::move(view), Place()));
      continue;
    }
    (is_vocab ? batch.vocabs : batch.copied).push_back(&record);
    if (record.seal && options_.check_sums) loaded_.checked_bytes += LoadedBytes(record);
  }
  return absl::OkStatus();
}

absl::StatusOr<Layout> Mover::ChooseLayout() const {
  if (purpose_ == Purpose::kVerify) return Layout{.alignment = kBlockBytes};
  if (!uploads()) return Layout();
  const UploadPolicy policy = options_.device.GetUploadPolicy();
  LC_RETURN_IF_ERROR(CheckUploadPolicy(policy));
  return Layout{policy.slot_bytes, kDeviceAlignment, policy.cast_on_device};
}

std::size_t Mover::ChooseWorkers(std::span<const Record> records, std::size_t tasks) const {
  if (tasks <= 1) return 1;
  bool is_remote = false;
  for (const Record& record : records) {
    if (!record.source->size()) return 1;
    is_remote |= record.source->is_remote();
  }
  std::size_t most = options_.threads;
  if (most == 0)
    most = is_remote ? kMostThreadsByDefault : std::min(UsableCpus(), kMostThreadsByDefault);
  return std::min({tasks, most, uploads() ? kMostThreadsForDevice : most});
}

absl::StatusOr<std::unique_ptr<Destination>> Mover::ChooseDestination(const Plan& plan,
                                                                      std::size_t workers) const {
  if (purpose_ == Purpose::kVerify) return SumsDestination(plan, workers);
  if (uploads()) return DeviceDestination(options_.device, plan, workers);
  return HostDestination(options_.device, plan);
}

absl::Status Mover::MoveVocab(RunReader& reader, const Record& record, Batch& batch) {
  std::string entries(record.bytes, '\0');
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(entries));
  LC_RETURN_IF_ERROR(reader.Read(record, 0, bytes));
  const VocabMode mode = options_.vocab_mode.value_or(record.vocab_mode.value_or(VocabMode::kNfd));
  absl::StatusOr<Vocab> vocab = ParseVocab(entries, record.tokens, mode);
  if (!vocab.ok()) return Within(Describe(record), vocab.status());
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

absl::Status Mover::RunWorkers(const Plan& plan, Destination& destination, std::size_t workers,
                               Batch& batch) {
  std::vector<RunReader> readers(workers, RunReader(options_.check_sums));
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
  return ParallelFor(
      first_chunk + plan.chunk_count(), workers, [&](std::size_t task, std::size_t worker) {
        if (task == 0) return destination.Start();
        LC_RETURN_IF_ERROR(task < first_chunk
                               ? MoveVocab(readers[worker], *batch.vocabs[task - 1], batch)
                               : move_chunk(task - first_chunk, worker));
        return worker == 0 ? Report() : absl::OkStatus();
      });
}

absl::Status Mover::Report() const {
  if (!options_.progress || options_.progress({done_, total_})) return absl::OkStatus();
  return absl::CancelledError("the load was cancelled");
}

}  // namespace loadcombine
