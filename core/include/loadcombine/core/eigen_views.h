// Eigen views of a host tensor. They copy nothing, are valid while the tensor's buffer lives, and
// are writable unless the tensor is const. Each fails as DenseTensor::values does.
#pragma once

#include <absl/status/statusor.h>

#include <Eigen/Core>
#include <type_traits>
#include <unsupported/Eigen/CXX11/Tensor>

#include "loadcombine/core/dense_tensor.h"

namespace loadcombine {

template <>
inline constexpr std::optional kDataTypeOf<Eigen::half> = DataType::kFloat16;
template <>
inline constexpr std::optional kDataTypeOf<Eigen::bfloat16> = DataType::kBFloat16;

namespace internal {

template <typename Tensor, typename Plain>
using ConstLike = std::conditional_t<std::is_const_v<Tensor>, const Plain, Plain>;

inline absl::Status RequireRank(const DenseTensor& tensor, std::size_t rank) {
  if (tensor.shape().size() == rank) return absl::OkStatus();
  return absl::InvalidArgumentError("shape " + ToString(tensor.shape()) + " is not of rank " +
                                    std::to_string(rank));
}

}  // namespace internal

// All the elements, whatever the rank.
template <Element T, typename Tensor,
          typename View = Eigen::Map<internal::ConstLike<Tensor, Eigen::VectorX<T>>>>
absl::StatusOr<View> AsVector(Tensor& tensor) {
  const auto values = tensor.template values<T>();
  if (!values.ok()) return values.status();
  return View(values->data(), static_cast<Eigen::Index>(values->size()));
}

// A tensor of rank 2.
template <Element T, typename Tensor,
          typename View = Eigen::Map<internal::ConstLike<
              Tensor, Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>>>
absl::StatusOr<View> AsMatrix(Tensor& tensor) {
  const auto values = tensor.template values<T>();
  if (!values.ok()) return values.status();
  if (absl::Status status = internal::RequireRank(tensor, 2); !status.ok()) return status;
  return View(values->data(), tensor.shape()[0], tensor.shape()[1]);
}

// A tensor of rank `Rank`.
template <Element T, int Rank, typename Tensor,
          typename View = Eigen::TensorMap<
              internal::ConstLike<Tensor, Eigen::Tensor<T, Rank, Eigen::RowMajor>>>>
absl::StatusOr<View> AsTensor(Tensor& tensor) {
  const auto values = tensor.template values<T>();
  if (!values.ok()) return values.status();
  if (absl::Status status = internal::RequireRank(tensor, Rank); !status.ok()) return status;
  Eigen::array<Eigen::Index, Rank> dims{};
  for (std::size_t i = 0; i < tensor.shape().size(); ++i) dims[i] = tensor.shape()[i];
  return View(values->data(), dims);
}

}  // namespace loadcombine
