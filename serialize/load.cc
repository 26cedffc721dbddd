#include "loadcombine/serialize/load.h"

#include <algorithm>
#include <atomic>

#include "core/cpu_count.h"
#include "core/parallel.h"
#include "core/status.h"
#include "serialize/destination.h"
#include "serialize/index.h"
#include "serialize/record_codec.h"

namespace loadcombine {
namespace {

// Beyond this, memory bandwidth is the limit and page faults only contend.
constexpr std::size_t kMostThreadsByDefault = 16;

// Bounds the staging memory of a load onto a device, whatever the caller asks for.
constexpr std::size_t kMostThreadsForDevice = 32;
// What cudaMalloc gives, and so what GPU libraries and DLPack count on.
constexpr std::size_t kDeviceAlignment = 256;

enum class Tensors : std::uint8_t { kKeep, kDiscard };

template <typename SourceUser>
bool CanSeek(const SourceUser& user) {
  return user.source && user.source->size();
}

absl::StatusOr<Vocab> ReadVocab(const Record& record, VocabMode default_mode) {
  Vocab vocab(record.vocab_mode.value_or(default_mode));
  vocab.Reserve(record.tokens);
  Cursor cursor(*record.source, record.offset);
  const absl::Status status = ReadVocabEntries(cursor, record.tokens, &vocab);
  if (!status.ok()) return Within(Describe(record), status);
  return vocab;
}

absl::StatusOr<Value> MakeTensor(const Transfer& transfer, Buffer buffer, const Place& place) {
  const Record& record = *transfer.record;
  LC_ASSIGN_OR_RETURN(DenseTensor tensor,
                      DenseTensor::FromBuffer(transfer.conversion.to(), record.shape,
                                              std::move(buffer), place, record.lod));
  if (record.kind == RecordKind::kDense) return Value(std::move(tensor));
  return SelectedRows{record.rows, record.height, std::move(tensor)};
}

// One run of the pipeline. Nothing that it makes is seen outside until all of it has succeeded.
class Loader {
 public:
  Loader(const LoadOptions& options, Tensors tensors) : options_(options), tensors_(tensors) {}

  absl::StatusOr<Loaded> Run(const Model& model) {
    return Finish(model.parts, WithoutExceptions([&] { return IndexAndMove(model); }));
  }

  absl::StatusOr<Loaded> Run(std::vector<Record> records) {
    loaded_.records = std::move(records);
    return Finish(loaded_.records, WithoutExceptions([&] { return MoveAll(); }));
  }

 private:
  // `users` are the parts or records whose sources were read. A file that changed explains any
  // other error, and spoils a success.
  template <typename Users>
  absl::StatusOr<Loaded> Finish(const Users& users, const absl::Status& status) {
    const ByteSource* checked = nullptr;
    for (const auto& user : users) {
      if (!user.source || std::exchange(checked, user.source.get()) == user.source.get()) continue;
      LC_RETURN_IF_ERROR(Within(checked->name(), checked->CheckUnchanged()));
    }
    LC_RETURN_IF_ERROR(status);
    return std::move(loaded_);
  }

  absl::Status IndexAndMove(const Model& model) {
    if (std::all_of(model.parts.begin(), model.parts.end(), CanSeek<ModelPart>)) {
      LC_ASSIGN_OR_RETURN(loaded_.records, BuildIndex(model));
      return MoveAll();
    }
    LC_ASSIGN_OR_RETURN(loaded_.records, WalkRecords(model, [&](const Record& record) {
                          return Move({&record, 1}, /*most_threads=*/1);
                        }));
    return Report();
  }

  absl::Status MoveAll() {
    total_ = 0;
    for (const Record& record : loaded_.records) {
      if (!CanSeek(record)) return InvalidArgument("single records cannot be read from a stream");
      *total_ += record.bytes;
    }
    LC_RETURN_IF_ERROR(Move(loaded_.records, options_.threads));
    return Report();
  }

  // Plans and moves `records`, and appends their values.
  absl::Status Move(std::span<const Record> records, std::size_t most_threads) {
    LC_ASSIGN_OR_RETURN(const Layout layout, ChooseLayout());
    LC_ASSIGN_OR_RETURN(const Plan plan, Plan::For(records, options_.fp16, layout));
    const std::size_t first_value = loaded_.values.size();
    loaded_.values.resize(first_value + records.size());
    const auto value_of = [&](const Record* record) -> Value& {
      return loaded_.values[first_value + static_cast<std::size_t>(record - records.data())];
    };

    // Vocabularies go first: each is one long task, which the chunks can then even out.
    std::vector<const Record*> vocabs;
    for (const Record& record : records) {
      if (record.kind == RecordKind::kVocab) vocabs.push_back(&record);
    }
    const std::size_t tasks = vocabs.size() + plan.chunk_count();
    if (most_threads == 0) most_threads = std::min(UsableCpus(), kMostThreadsByDefault);
    if (uploads()) most_threads = std::min(most_threads, kMostThreadsForDevice);
    const std::size_t workers = std::clamp<std::size_t>(tasks, 1, most_threads);
    loaded_.threads = workers;

    LC_ASSIGN_OR_RETURN(const std::unique_ptr<Destination> destination,
                        ChooseDestination(plan, workers));
    std::vector<PieceReader> readers(workers);
    absl::Status status = ParallelFor(1 + tasks, workers, [&](std::size_t task, std::size_t worker) {
      if (task-- == 0) return destination->Start();
      if (task < vocabs.size()) {
        LC_ASSIGN_OR_RETURN(value_of(vocabs[task]), ReadVocab(*vocabs[task], options_.vocab_mode));
        done_ += vocabs[task]->bytes;
      } else {
        const std::size_t chunk = task - vocabs.size();
        const std::vector<Piece> pieces = plan.PiecesOf(chunk);
        LC_RETURN_IF_ERROR(destination->Fill(worker, readers[worker], chunk, pieces));
        std::uint64_t bytes = 0;
        for (const Piece& piece : pieces) bytes += piece.source_bytes;
        done_ += bytes;
      }
      return worker == 0 ? Report() : absl::OkStatus();
    });
    status.Update(destination->Finish());
    LC_RETURN_IF_ERROR(status);

    const Place place = options_.device.GetPlace();
    std::vector<Buffer> outputs = destination->TakeOutputs();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Transfer& transfer = plan.transfers()[i];
      LC_ASSIGN_OR_RETURN(value_of(transfer.record), MakeTensor(transfer, std::move(outputs[i]), place));
    }
    return absl::OkStatus();
  }

  bool uploads() const { return tensors_ == Tensors::kKeep && !options_.device.GetPlace().is_cpu(); }

  absl::StatusOr<Layout> ChooseLayout() const {
    if (!uploads()) return Layout();
    const UploadPolicy policy = options_.device.GetUploadPolicy();
    LC_RETURN_IF_ERROR(CheckUploadPolicy(policy));
    return Layout{policy.slot_bytes, kDeviceAlignment, policy.cast_on_device};
  }

  absl::StatusOr<std::unique_ptr<Destination>> ChooseDestination(const Plan& plan, std::size_t workers) const {
    if (tensors_ == Tensors::kDiscard) return NoDestination(plan, workers);
    if (uploads()) return DeviceDestination(options_.device, plan, workers);
    return HostDestination(options_.device, plan);
  }

  absl::Status Report() const {
    if (!options_.progress || options_.progress({done_, total_})) return absl::OkStatus();
    return absl::CancelledError("the load was cancelled");
  }

  const LoadOptions& options_;
  Tensors tensors_;
  Loaded loaded_;
  std::atomic<std::uint64_t> done_ = 0;
  std::optional<std::uint64_t> total_;
};

}  // namespace

absl::StatusOr<Loaded> Load(const Model& model, const LoadOptions& options) {
  return Loader(options, Tensors::kKeep).Run(model);
}

absl::StatusOr<Loaded> Load(const std::filesystem::path& path, const LoadOptions& options) {
  LC_ASSIGN_OR_RETURN(const Model model, OpenModel(path));
  return Load(model, options);
}

absl::StatusOr<Loaded> LoadRecords(std::vector<Record> records, const LoadOptions& options) {
  return Loader(options, Tensors::kKeep).Run(std::move(records));
}

absl::StatusOr<Loaded> Verify(const Model& model, const LoadOptions& options) {
  return Loader(options, Tensors::kDiscard).Run(model);
}

}  // namespace loadcombine
