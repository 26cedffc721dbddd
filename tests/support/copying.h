// Runs the write loop on several threads with small chunks, so that a small input is enough.
#pragma once

#include <string>
#include <vector>

#include "serialize/save/payload_copier.h"
#include "serialize/save/record_writer.h"
#include "serialize/save/write_casts.h"

namespace loadcombine {

// Writes `records` as an indexed file, with each floating tensor cast to `dtype`.
class ThreadedCopy final : private PayloadReceiver {
 public:
  ThreadedCopy(const std::vector<Record>& records, DataType dtype, ByteSink& sink)
      : records_(records), dtype_(dtype), writer_(sink, Metadata(), Limits()) {}

  absl::Status Run(std::size_t threads, const std::function<bool(const Progress&)>& callback = {}) {
    for (const Record& record : records_) {
      const bool is_cast = record.kind == RecordKind::kDense && IsFloating(record.dtype);
      LC_ASSIGN_OR_RETURN(const Conversion conversion,
                          Conversion::For(record.dtype, is_cast ? dtype_ : record.dtype));
      payloads_.push_back({&record, conversion});
    }
    WriteProgress progress(callback);
    PayloadCopier copier(progress, {.threads = threads, .chunk_bytes = 32 << 10});
    LC_RETURN_IF_ERROR(copier.Copy(payloads_, *this));
    return writer_.Finish();
  }

  // One for each record that has been written.
  const std::vector<std::uint64_t>& overflows() const { return overflows_; }

 private:
  bool wants_sums() const override { return true; }
  absl::Status Begin(std::size_t index) override {
    return writer_.Begin(HeaderAfterCast(records_[index], payloads_[index].conversion.to()));
  }
  absl::Status Append(std::span<const std::byte> bytes,
                      std::span<const std::uint64_t> sums) override {
    return writer_.AppendWithSums(bytes, sums);
  }
  absl::Status End(std::size_t /*index*/, std::uint64_t overflows) override {
    overflows_.push_back(overflows);
    return absl::OkStatus();
  }

  const std::vector<Record>& records_;
  DataType dtype_;
  RecordWriter writer_;
  std::vector<Payload> payloads_;
  std::vector<std::uint64_t> overflows_;
};

}  // namespace loadcombine
