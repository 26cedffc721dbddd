// Paddle's save_combine kernels, with Paddle's argument order.
//
// The inputs are written to `file_path` atomically (see Save), and `out` may be null. With
// `save_to_memory` no file is written, and `out` must be a RawTensor, which receives the bytes as a
// std::string. With `overwrite` off an existing path is FailedPrecondition either way, as in
// Paddle. `save_as_fp16` is Fp16::kLikePaddle. The inputs are only read, and are borrowed for the
// call. Calls that write different files are safe from different threads.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "loadcombine/core/device.h"
#include "loadcombine/kernels/variable.h"
#include "loadcombine/vocab/vocab.h"

namespace loadcombine {
namespace internal {

absl::Status SaveCombine(const Device& device, ListView<Input> x, const std::string& file_path,
                         bool overwrite, bool save_as_fp16, bool save_to_memory,
                         ExtendedTensor* out);

}  // namespace internal

template <typename T, DeviceContext Context>
absl::Status SaveCombineKernel(const Context& dev_ctx, const std::vector<const DenseTensor*>& x,
                               const std::string& file_path, bool overwrite, bool save_as_fp16,
                               bool save_to_memory, ExtendedTensor* out) {
  return internal::SaveCombine(dev_ctx, x, file_path, overwrite, save_as_fp16, save_to_memory, out);
}

// Paddle's own name for SaveCombineKernel.
template <typename T, DeviceContext Context>
absl::Status SaveCombineTensorKernel(const Context& dev_ctx,
                                     const std::vector<const DenseTensor*>& x,
                                     const std::string& file_path, bool overwrite,
                                     bool save_as_fp16, bool save_to_memory, ExtendedTensor* out) {
  return SaveCombineKernel<T>(dev_ctx, x, file_path, overwrite, save_as_fp16, save_to_memory, out);
}

// Keys are written as they are, in the order in which they were added.
template <typename T, DeviceContext Context>
absl::Status SaveCombineVocabKernel(const Context& dev_ctx, const std::vector<const Vocab*>& x,
                                    const std::string& file_path, bool overwrite, bool save_as_fp16,
                                    bool save_to_memory, ExtendedTensor* out) {
  return internal::SaveCombine(dev_ctx, x, file_path, overwrite, save_as_fp16, save_to_memory, out);
}

// Writes a mixed file. Each input is a Vocab, or a RawTensor that holds a Vocab or a DenseTensor.
template <typename T, DeviceContext Context>
absl::Status SaveCombineExtendedKernel(const Context& dev_ctx,
                                       const std::vector<const ExtendedTensor*>& x,
                                       const std::string& file_path, bool overwrite,
                                       bool save_as_fp16, bool save_to_memory,
                                       ExtendedTensor* out) {
  return internal::SaveCombine(dev_ctx, x, file_path, overwrite, save_as_fp16, save_to_memory, out);
}

}  // namespace loadcombine
