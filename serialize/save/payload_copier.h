// What saving and converting share: values become records, and one loop copies their payloads.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/cast/cast.h"
#include "loadcombine/serialize/save.h"
#include "serialize/io/write_progress.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {

// One record for each value, before any cast, and named as `options` say. Their sources borrow the
// tensors and the device's context, and are all for one thread.
absl::StatusOr<std::vector<Record>> RecordsOfValues(std::span<const ValueRef> values,
                                                    const SaveOptions& options);

// The header to write for `record` when its elements become `dtype`. It has no source.
Record HeaderAfterCast(Record record, DataType dtype);

// For a record of which `count` values were too large for `dtype`.
std::string OverflowWarning(const Record& record, std::uint64_t count, DataType dtype);

// Reads and casts in slices, so that no payload is ever held twice. What is in host memory already,
// or in a device's staging memory, is used in place. For one thread.
class PayloadCopier {
 public:
  // Gets each slice after the cast.
  using Append = absl::FunctionRef<absl::Status(std::span<const std::byte>)>;

  static constexpr std::size_t kDefaultSliceBytes = 4 << 20;

  // Borrows `progress`. `slice_bytes` is a multiple of 128 KiB, so that any cast of it fills whole
  // checksum blocks.
  explicit PayloadCopier(WriteProgress& progress, std::size_t slice_bytes = kDefaultSliceBytes)
      : progress_(progress), slice_bytes_(slice_bytes) {}

  // Verifies the record's checksums on the way. Returns how many values overflowed.
  absl::StatusOr<std::uint64_t> Copy(const Record& record, const Conversion& conversion,
                                     Append append);

 private:
  // The result is valid until the next call.
  absl::StatusOr<std::span<const std::byte>> Read(const Record& record, std::uint64_t offset,
                                                  std::size_t bytes);

  // Into `cast_`. Returns how many values overflowed.
  std::uint64_t Cast(std::span<const std::byte> slice, const Conversion& conversion);

  WriteProgress& progress_;
  std::size_t slice_bytes_;
  RunReader reader_;
  std::vector<std::byte> stored_;
  std::vector<std::byte> cast_;
};

}  // namespace loadcombine
