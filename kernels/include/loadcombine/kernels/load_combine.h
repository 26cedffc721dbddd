// Paddle's load_combine kernels, with Paddle's names and argument order.
//
// A source must hold exactly one record for each output. On success every output is replaced; on
// failure none is touched. As in Paddle, `T` only selects a registry entry: a file may hold any
// dtypes. Calls on different outputs are safe from different threads.
//
// Errors carry Paddle's codes: Unavailable for a source that will not open, ends early or has bytes
// left over; InvalidArgument for a bad header or output. ErrorKindOf tells them apart, and
// docs/reference/paddle.md has the whole table.
#pragma once

#include <absl/status/status.h>

#include <iosfwd>
#include <string>
#include <vector>

#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/core/device.h"
#include "loadcombine/core/extended_tensor.h"
#include "loadcombine/kernels/variable.h"
#include "loadcombine/vocab/vocab.h"

namespace loadcombine {
namespace internal {

absl::Status LoadCombine(const Device& device, const std::string& file_path, bool load_as_fp16,
                         bool model_from_memory, ListView<Output> out);

absl::Status LoadFromStream(const Device& device, const Place& place, std::istream* buffer,
                            bool load_as_fp16, ListView<Output> out);

}  // namespace internal

// With `model_from_memory`, `file_path` holds the file's bytes; they are not copied on the way.
// `load_as_fp16` is Fp16::kLikePaddle.
template <typename T, DeviceContext Context>
absl::Status LoadCombineKernel(const Context& dev_ctx, const std::string& file_path,
                               bool load_as_fp16, bool model_from_memory,
                               const std::vector<DenseTensor*>& out) {
  return internal::LoadCombine(dev_ctx, file_path, load_as_fp16, model_from_memory, out);
}

// Each output keeps its VocabMode, and lists in dropped() the tokens that Paddle drops silently.
template <typename T, DeviceContext Context>
absl::Status LoadCombineVocabKernel(const Context& dev_ctx, const std::string& file_path,
                                    bool load_as_fp16, bool model_from_memory,
                                    const std::vector<Vocab*>& out) {
  return internal::LoadCombine(dev_ctx, file_path, load_as_fp16, model_from_memory, out);
}

// For files that mix kinds. A Vocab, or a RawTensor that holds one, reads a vocabulary record. A
// RawTensor that is empty or holds a DenseTensor reads a dense one. Anything else is refused.
template <typename T, DeviceContext Context>
absl::Status LoadCombineExtendedKernel(const Context& dev_ctx, const std::string& file_path,
                                       bool load_as_fp16, bool model_from_memory,
                                       const std::vector<ExtendedTensor*>& out) {
  return internal::LoadCombine(dev_ctx, file_path, load_as_fp16, model_from_memory, out);
}

// The same three from a stream, which is read from its position to its end and need not seek.
// `place` is the context's own, or the CPU.
template <typename T, DeviceContext Context>
absl::Status LoadParamsFromBuffer(const Context& dev_ctx, const Place& place, std::istream* buffer,
                                  bool load_as_fp16, const std::vector<DenseTensor*>& out) {
  return internal::LoadFromStream(dev_ctx, place, buffer, load_as_fp16, out);
}

template <typename T, DeviceContext Context>
absl::Status LoadParamsFromBuffer(const Context& dev_ctx, const Place& place, std::istream* buffer,
                                  bool load_as_fp16, const std::vector<Vocab*>& out) {
  return internal::LoadFromStream(dev_ctx, place, buffer, load_as_fp16, out);
}

template <typename T, DeviceContext Context>
absl::Status LoadParamsFromBuffer(const Context& dev_ctx, const Place& place, std::istream* buffer,
                                  bool load_as_fp16, const std::vector<ExtendedTensor*>& out) {
  return internal::LoadFromStream(dev_ctx, place, buffer, load_as_fp16, out);
}

}  // namespace loadcombine
