#include "text/tagger/weights.h"

#include <cmath>

#include "core/cast/numbers.h"

namespace loadcombine::tagging {

DenseTensor AsFloat32(const DenseTensor& tensor, const std::string& name) {
  if (tensor.dtype() == DataType::kFloat32) return tensor;
  if (!IsFloating(tensor.dtype()))
    ThrowMalformed(name, " is ", NameOf(tensor.dtype()), ", and not floating");
  std::vector<float> values(tensor.numel());
  CastFloats(tensor.dtype(), tensor.data(), DataType::kFloat32,
             reinterpret_cast<std::byte*>(values.data()), values.size());
  return OrThrow(DenseTensor::FromValues(tensor.shape(), values));
}

std::vector<std::size_t> Weights::DimsOf(const std::string& name, std::size_t rank) const {
  const DenseTensor& tensor = records_.Tensor(name);
  if (tensor.shape().size() != rank || tensor.numel() == 0) {
    ThrowMismatched(name, " has shape ", ToString(tensor.shape()), ", and should have ",
                    Counted(rank, "dimension"), " above 0");
  }
  return {tensor.shape().begin(), tensor.shape().end()};
}

void Weights::CheckShape(const std::string& name, std::initializer_list<std::size_t> shape) const {
  const Shape expected(shape.begin(), shape.end());
  const Shape& found = records_.Tensor(name).shape();
  if (found != expected)
    ThrowMismatched(name, " has shape ", ToString(found), ", and the rest calls for ",
                    ToString(expected));
}

const float* Weights::Floats(const std::string& name, std::initializer_list<std::size_t> shape) {
  CheckShape(name, shape);
  records_.Put(name, AsFloat32(records_.Tensor(name), name));
  const std::span<const float> values = records_.Values<float>(name);
  // An infinite CRF transition score is a common way to forbid a transition.
  const bool may_be_infinite = name.ends_with("transitions");
  int bad = 0;
  for (const float value : values)
    bad |= may_be_infinite ? std::isnan(value) : !std::isfinite(value);
  if (bad != 0) ThrowMalformed(name, " has a value that is not finite");
  return values.data();
}

const std::uint8_t* Weights::Bytes(const std::string& name,
                                   std::initializer_list<std::size_t> shape) const {
  CheckShape(name, shape);
  return records_.Values<std::uint8_t>(name).data();
}

}  // namespace loadcombine::tagging
