// A tagger's records, each handed out only once its shape is known to be right.
#pragma once

#include "text/bundle.h"

namespace loadcombine::tagging {

// The metadata entry that describes the layers, and the three lexicons: docs/taggers.md.
inline constexpr const char* kDescriptionKey = "tagger";
inline constexpr int kTaggerVersion = 1;
inline constexpr const char* kWordsRecord = "words";
inline constexpr const char* kShapesRecord = "shapes";
inline constexpr const char* kLabelsRecord = "labels";

// `tensor` itself if it is float32, and otherwise a copy. Refuses what is not floating.
DenseTensor AsFloat32(const DenseTensor& tensor, const std::string& name);

class Weights {
 public:
  explicit Weights(Bundle records) : records_(std::move(records)) {}

  // The sizes of a tensor, which must have that many, none of them 0.
  std::vector<std::size_t> SizesOf(const std::string& name, std::size_t rank) const;

  // Each lives as long as this does.
  const float* Floats(const std::string& name, std::initializer_list<std::size_t> shape);
  const std::uint8_t* Bytes(const std::string& name,
                            std::initializer_list<std::size_t> shape) const;

  // Null if there is no such record.
  const float* FloatsIfThere(const std::string& name, std::size_t size) {
    return records_.Has(name) ? Floats(name, {size}) : nullptr;
  }

  const Bundle& records() const { return records_; }

 private:
  void CheckShape(const std::string& name, std::initializer_list<std::size_t> shape) const;

  Bundle records_;
};

}  // namespace loadcombine::tagging
