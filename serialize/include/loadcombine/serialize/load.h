// The load pipeline: index, plan, move, commit. Every way of loading goes through it.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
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
  // As kCopy, unless a large local file is not cached and memory has no room for it: then kDirect.
  kAuto,
  kCopy,  // Reads through the page cache, and so leaves the file cached.
  // Tensors are private, copy-on-write views of the file, and keep their mapping alive. If the file
  // is rewritten in place while they live, they change or raise SIGBUS. A large file is brought
  // into the page cache if there is room. Whatever cannot be mapped is copied, and is listed in
  // Loaded::copied: docs/partial-loads.md.
  kMap,
  // Reads from the disk, and leaves the page cache as it was. Falls back to kCopy.
  kDirect,
};

struct LoadOptions {
  // Where tensors go. Its context is borrowed for the call. Vocabularies stay on the host.
  Device device;
  Fp16 fp16 = Fp16::kOff;
  LoadMode mode = LoadMode::kAuto;
  // Whether to verify an indexed file's payload checksums, and the CRCs of the tensors in a zip.
  // Headers are always verified. docs/checkpoints.md says what a CRC leaves out.
  bool check_sums = true;
  // Overrides the mode of every vocabulary. By default each has its record's mode, or else kNfd.
  std::optional<VocabMode> vocab_mode;
  Selection selection;
  // The most threads, the calling one included. 0 chooses by the CPUs that this process may use.
  std::size_t threads = 0;
  // Called on the calling thread, every few MiB and at the end. Returning false ends the load with
  // Cancelled.
  std::function<bool(const Progress&)> progress;
  // Casts every floating tensor to this type, rounding once, to nearest even. Other tensors pass
  // through. InvalidArgument if it is not a floating type, or if `fp16` is set too. Unimplemented
  // for a floating RawType, unless it is in `keep_dtype`.
  std::optional<DataType> dtype;
  // If false, direct reads use only threads, as they do when LOADCOMBINE_IO_URING is 0.
  bool use_io_uring = true;
  // A process that keeps freeing and loading large models, less than two seconds apart, is taken to
  // be reloading, and gets huge pages even while they are slow to fault in. If false, this load
  // neither reads that history nor adds to it.
  bool use_reload_history = true;
  // Tensors that `dtype` and `fp16` leave as stored, by patterns as in selection.h.
  std::vector<std::string> keep_dtype;
  // Gives a tensor a dtype of its own, or nothing to leave it to the options above. Unimplemented
  // unless that is the stored one, or both are floating. Called on the loading thread.
  std::function<std::optional<DataType>(const Record&)> dtype_for;
  // kMap copies a tensor unless its address is a multiple of this, and of its element's size. NumPy
  // and PyTorch need only the latter, so 1 maps most published files.
  std::size_t map_alignment = kBufferAlignment;
  // Whether `check_sums` applies to mapped tensors too, which are then read once, in place, and to
  // slices of a zip's tensors, whose members are then read whole.
  bool verify_mapped = false;
  // Leaves a file that is not cached to page faults, for tensors of which little will be touched.
  bool map_lazily = false;
};

using Value = std::variant<DenseTensor, Vocab, SelectedRows>;

enum class ReadMethod : std::uint8_t { kBuffered, kDirectByThreads, kDirectByIoUring };

// What a load chose, and where its time went.
struct LoadReport {
  ReadMethod method = ReadMethod::kBuffered;
  std::string_view reason;         // For people, such as "the file is cached". A static string.
  std::uint64_t direct_bytes = 0;  // Read directly, bypassing the page cache.

  // The three phases, which do not overlap.
  std::chrono::nanoseconds index_time{};
  std::chrono::nanoseconds plan_time{};
  std::chrono::nanoseconds move_time{};
  // The part of moving that went to faulting in the outputs' pages, summed over the threads.
  std::chrono::nanoseconds page_time{};

  bool is_reload = false;  // See LoadOptions::use_reload_history.

  // Of `direct_bytes`, those that the disk could not put in place, and that were moved afterwards.
  std::uint64_t realigned_bytes = 0;

  // The rest concerns loads onto a device.

  // Sent from memory that is not pinned, which is slower. Slots count if the context tells.
  std::uint64_t pageable_bytes = 0;
  // The parts of moving that went to allocating device memory and, summed over the threads, to
  // getting staging memory, waiting for an allocation, and waiting for a slot's last copy.
  std::chrono::nanoseconds allocation_time{};
  std::chrono::nanoseconds staging_time{};
  std::chrono::nanoseconds allocation_wait_time{};
  std::chrono::nanoseconds copy_wait_time{};
};

// A tensor that LoadMode::kMap could not map.
struct CopiedTensor {
  std::size_t index;        // In Loaded::records.
  std::string_view reason;  // For people, such as "it is cast". A static string.
};

// The values own their memory. The records keep their sources open.
struct Loaded {
  // In file order, one value for each record. A record tells what was stored, before any cast.
  // The value of one with Record::raw is its bytes.
  std::vector<Record> records;
  std::vector<Value> values;
  std::size_t threads = 1;  // How many shared the work.
  std::uint64_t mapped_bytes = 0;
  std::uint64_t checked_bytes = 0;  // Verified against checksums.
  // Values that `dtype` or Fp16::kFloating made infinite, or NaN in float8_e4m3fn, which has no
  // infinity. A cast on a device does not count them.
  std::uint64_t overflows = 0;
  LoadReport report;
  // Set only by Verify: a hash of the values and their order, as 32 hexadecimal digits. It is the
  // same for a plain and an indexed file of the same values. It detects damage, not forgery.
  std::string digest;
  std::vector<CopiedTensor> copied;  // Only in LoadMode::kMap.
};

// Gives all that is selected, or an error. Any number of loads may run at once, and no thread
// outlives the call but as WithReadAhead says. ErrorKindOf tells apart the causes that share a
// code. The codes, which docs/paddle.md compares with Paddle's:
//   Unavailable         a file is missing, truncated, too long, or changed during the load
//   InvalidArgument     a header is bad, past a limit, or not what the program declares
//   DataLoss            a checksum fails
//   ResourceExhausted   memory is short, or above Limits::memory
absl::StatusOr<Loaded> Load(const Model& model, const LoadOptions& options = {});

// Loads only these records from BuildIndex or Slice. Their sources must be able to seek. A pattern
// of `keep_dtype` need not match any of them.
absl::StatusOr<Loaded> LoadRecords(std::vector<Record> records, const LoadOptions& options = {},
                                   const Limits& limits = {});

// The OpenOptions::prefetch_bytes that suits a model which is opened for this load.
std::uint64_t PrefetchBytesFor(const LoadOptions& options);

// OpenModel, then Load.
absl::StatusOr<Loaded> Load(const std::filesystem::path& path, const LoadOptions& options = {});

// Reads every byte as Load does, in a few MiB of memory. Tensors come back uninitialised, and
// vocabularies are loaded, so that their dropped tokens can be seen. Of the options, only `mode`,
// `vocab_mode`, `threads`, `progress` and `use_io_uring` are used.
absl::StatusOr<Loaded> Verify(const Model& model, const LoadOptions& options = {});

}  // namespace loadcombine
