// Loading a model one value at a time, while a thread reads ahead.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "loadcombine/serialize/load.h"

namespace loadcombine {

inline constexpr std::uint64_t kDefaultStreamBufferBytes = 512 << 20;

struct StreamedValue {
  Record record;  // As stored, before any cast.
  Value value;    // Owns its memory, and may outlive the stream.
};

// Gives the values that Load would, in the same order. Those not yet taken use at most the buffer,
// so the model may be larger than memory. A tensor that is larger than the buffer is read when it
// is asked for, and so is each value of a source that cannot seek.
//
// For one thread at a time. Destroying it stops the reading, and waits for that.
class ValueStream {
 public:
  // Checks every header and the selection, unless the model cannot seek, and starts to read. The
  // context of `options.device` must outlive the stream. It and `options.dtype_for` are called
  // from the stream's thread too, and `options.progress` only from Next.
  static absl::StatusOr<ValueStream> Open(const Model& model, const LoadOptions& options = {},
                                          std::uint64_t buffer_bytes = kDefaultStreamBufferBytes);

  ValueStream(ValueStream&& other) noexcept;
  ValueStream& operator=(ValueStream&& other) noexcept;
  ~ValueStream();

  // Nothing after the last value. Each value is whole, and was read before any change to its file.
  // One from an indexed file is verified. A gzip file has a single checksum at its end, so damage
  // inside one shows only after the last value.
  //
  // The errors are those of Load. Any other comes no later than the value that it concerns, and may
  // come up to half a buffer sooner. It ends the stream, and every later call repeats it. In a
  // forked child this is FailedPrecondition.
  absl::StatusOr<std::optional<StreamedValue>> Next();

  // As in Loaded. It counts at least the values given so far, and is exact after the last.
  std::uint64_t overflows() const;

 private:
  class Impl;
  explicit ValueStream(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace loadcombine
