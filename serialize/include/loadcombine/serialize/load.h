// The load pipeline: index, plan, move, commit. Every way of loading goes through it.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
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
#include "loadcombine/serialize/selection.h"
#include "loadcombine/vocab/vocab.h"

namespace loadcombine {

// In bytes of payload, as stored.
struct Progress {
  std::uint64_t done = 0;
  std::optional<std::uint64_t> total;  // Not known for a stream.
};

enum class LoadMode : std::uint8_t {
  kAuto,  // As kDirect for a large local file that is not cached, and otherwise as kCopy.
  kCopy,  // Reads through the page cache, and so leaves the file cached.
  // Tensors are private, copy-on-write views of the file, and keep their mapping alive. Nothing is
  // read, so no checksum is checked; and if the file is rewritten in place while they live, they
  // change or raise SIGBUS. Whatever cannot be mapped is copied: docs/partial-loads.md.
  kMap,
  // Reads from the disk, and leaves the page cache as it was. As kCopy where that cannot be done.
  kDirect,
};

struct LoadOptions {
  // Where tensors go. Vocabularies stay on the host.
  Device device;
  Fp16 fp16 = Fp16::kOff;
  LoadMode mode = LoadMode::kAuto;
  // Whether what is copied from an indexed file is held to its checksums. Headers always are.
  bool check_sums = true;
  // For every vocabulary. By default each has its record's mode, or else kNfd.
  std::optional<VocabMode> vocab_mode;
  Selection selection;
  // An upper bound, the calling thread included. 0 chooses by the CPUs that this process may use.
  std::size_t threads = 0;
  // Called on the calling thread, every few MiB and at the end. Returning false ends the load with
  // Cancelled.
  std::function<bool(const Progress&)> progress;
  // Casts every floating tensor to this type, rounding once, to nearest even. Other tensors pass
  // through. InvalidArgument if it is not a floating type, or if `fp16` is set too.
  std::optional<DataType> dtype;
  // If false, direct reads use only threads, as they do when LOADCOMBINE_IO_URING is 0.
  bool use_io_uring = true;
  // The process remembers large outputs that were freed in the last two seconds. A load that
  // follows is taken for a reload, and keeps huge pages even if they are slow to get. If false,
  // this load neither reads that history nor adds to it.
  bool use_reload_history = true;
};

using Value = std::variant<DenseTensor, Vocab, SelectedRows>;

enum class ReadMethod : std::uint8_t { kBuffered, kDirectByThreads, kDirectByIoUring };

// What a load chose, and where its time went.
struct LoadReport {
  ReadMethod method = ReadMethod::kBuffered;
  std::string_view reason;         // For people, such as "the file is cached". Never dangles.
  std::uint64_t direct_bytes = 0;  // Read around the page cache.

  // One after another.
  std::chrono::nanoseconds index_time{};
  std::chrono::nanoseconds plan_time{};
  std::chrono::nanoseconds move_time{};
  // The part of moving that went to getting pages for the outputs, summed over the threads.
  std::chrono::nanoseconds page_time{};

  bool is_reload = false;  // See LoadOptions::use_reload_history.
};

struct Loaded {
  // In file order, one value for each record. A record tells what was stored, before any cast.
  std::vector<Record> records;
  std::vector<Value> values;
  std::size_t threads = 1;  // How many shared the work.
  std::uint64_t mapped_bytes = 0;
  std::uint64_t checked_bytes = 0;  // Held to checksums.
  // Values that `dtype` or Fp16::kFloating made infinite, or NaN in float8_e4m3fn, which has no
  // infinity. A cast on a device does not count them.
  std::uint64_t overflows = 0;
  LoadReport report;
  // From Verify only: 32 hexadecimal digits that stand for the values and their order, and so are
  // the same for a plain file and its indexed twin. They show damage, not forgery.
  std::string digest;
};

// Gives all that is selected, or an error. The values need no source to stay open. Any number of
// loads may run at once. The codes, which docs/paddle.md compares with Paddle's:
//   Unavailable         a file is missing, cut short, too long, or changed meanwhile
//   InvalidArgument     a header is bad, past a limit, or not what the program declares
//   DataLoss            a checksum fails
//   ResourceExhausted   memory is short, or above Limits::memory
absl::StatusOr<Loaded> Load(const Model& model, const LoadOptions& options = {});

// Loads only these records from BuildIndex or Slice. A pipe cannot serve that.
absl::StatusOr<Loaded> LoadRecords(std::vector<Record> records, const LoadOptions& options = {},
                                   const Limits& limits = {});

// OpenModel, then Load.
absl::StatusOr<Loaded> Load(const std::filesystem::path& path, const LoadOptions& options = {});

// Reads every byte as Load does, in a few MiB of memory. Tensors come back uninitialised, and
// vocabularies whole so that dropped tokens can be seen. Of the options, only `mode`, `vocab_mode`,
// `threads`, `progress` and `use_io_uring` are used.
absl::StatusOr<Loaded> Verify(const Model& model, const LoadOptions& options = {});

}  // namespace loadcombine
