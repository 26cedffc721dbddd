// Paddle's own kernels, for code that is compiled against its wheel.
#pragma once

#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/backends/cpu/cpu_context.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/vocab/string_array.h"

// The wheel exports these, but their headers need files that it does not ship.
namespace phi {
template <typename T, typename Context>
void LoadCombineKernel(const Context&, const std::string&, bool, bool, std::vector<DenseTensor*>);
template <typename T, typename Context>
void LoadCombineVocabKernel(const Context&, const std::string&, bool, bool, std::vector<Vocab*>);
template <typename T, typename Context>
void LoadCombineExtendedKernel(const Context&, const std::string&, bool, bool,
                               std::vector<ExtendedTensor*>);
template <typename T, typename Context>
void SaveCombineTensorKernel(const Context&, const std::vector<const DenseTensor*>&,
                             const std::string&, bool, bool, bool, ExtendedTensor*);
template <typename T, typename Context>
void SaveCombineVocabKernel(const Context&, const std::vector<const ExtendedTensor*>&,
                            const std::string&, bool, bool, bool, ExtendedTensor*);
}  // namespace phi

inline const phi::CPUContext& PaddleCpu() {
  return *static_cast<phi::CPUContext*>(phi::DeviceContextPool::Instance().Get(phi::CPUPlace()));
}
