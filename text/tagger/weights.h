// A tagger's records, with shape checks on every access.
#pragma once

#include "text/bundle.h"

namespace loadcombine::tagging {

// The metadata entry that describes the layers, and the three lexicons: docs/guides/taggers.md.
inline constexpr const char* kDescriptionKey = "tagger";
inline constexpr int kTaggerVersion = 1;
inline constexpr const char* kWordsRecord = "words";
inline constexpr const char* kShapesRecord = "shapes";
inline constexpr const char* kLabelsRecord = "labels";

// `tensor` itself if it is float32, and otherwise a cast copy. Throws unless it is floating-point.
DenseTensor AsFloat32(const DenseTensor& tensor, const std::string& name);

class Weights {
 public:
  explicit Weights(Bundle records) : records_(std::move(records)) {}

  // The shape of a tensor, which must have this rank and no zero dimension.
  std::vector<std::size_t> DimsOf(const std::string& name, std::size_t rank) const;

  // The data of a tensor with exactly this shape. It lives as long as this object.
  const float* Floats(const std::string& name, std::initializer_list<std::size_t> shape);
  const std::uint8_t* Bytes(const std::string& name,
                            std::initializer_list<std::size_t> shape) const;

  // Null if there is no such record.
  const float* OptionalFloats(const std::string& name, std::size_t size) {
    return records_.Has(name) ? Floats(name, {size}) : nullptr;
  }

  const Bundle& records() const { return records_; }

 private:
  void CheckShape(const std::string& name, std::initializer_list<std::size_t> shape) const;

  Bundle records_;
};

}  // namespace loadcombine::tagging
