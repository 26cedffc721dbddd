// The load pipeline: index, plan, move, commit. Every way of loading goes through it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/core/device.h"
#include "loadcombine/core/fp16.h"
#include "loadcombine/serialize/model.h"
#include "loadcombine/vocab/vocab.h"

namespace loadcombine {

// In bytes of payload, as stored.
struct Progress {
  std::uint64_t done = 0;
  std::optional<std::uint64_t> total;  // Not known for a stream.
};

struct LoadOptions {
  // Where tensors go. Vocabularies stay on the host.
  Device device;
  Fp16 fp16 = Fp16::kOff;
  VocabMode vocab_mode = VocabMode::kNfd;
  // An upper bound, the calling thread included. 0 chooses by the CPUs that this process may use.
  std::size_t threads = 0;
  // Called on the calling thread, every few MiB and at the end. Returning false ends the load with
  // Cancelled.
  std::function<bool(const Progress&)> progress;
};

using Value = std::variant<DenseTensor, Vocab, SelectedRows>;

struct Loaded {
  // In file order, one value for each record. A record tells what was stored, before any cast.
  std::vector<Record> records;
  std::vector<Value> values;
  std::size_t threads = 1;  // How many shared the work.
};

// Gives all of the model or an error. The values own their memory and need no source to stay.
absl::StatusOr<Loaded> Load(const Model& model, const LoadOptions& options = {});

// Loads only these records from BuildIndex, whose sources must be able to seek.
absl::StatusOr<Loaded> LoadRecords(std::vector<Record> records, const LoadOptions& options = {});

// OpenModel, then Load.
absl::StatusOr<Loaded> Load(const std::filesystem::path& path, const LoadOptions& options = {});

// Reads every byte as Load does, in a few MiB of memory. Tensors come back uninitialised, and
// vocabularies whole so that dropped tokens can be seen. `options.device` is not used.
absl::StatusOr<Loaded> Verify(const Model& model, const LoadOptions& options = {});

}  // namespace loadcombine
