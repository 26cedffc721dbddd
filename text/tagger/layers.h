// From words to features. Every layer borrows its tensors.
#pragma once

#include <Eigen/Core>

#include "text/tagger/weights.h"

namespace loadcombine::tagging {

// A row for each word.
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Rows = Eigen::Map<const Matrix>;

class Linear {
 public:
  // `name`.weight is in by out. A missing `name`.bias counts as zero.
  Linear(Weights& weights, const std::string& name, std::size_t in);
  // A lone matrix.
  Linear(const float* matrix, std::size_t in, std::size_t out)
      : in_(in), out_(out), weights_(matrix) {}

  std::size_t out() const { return out_; }
  Matrix operator()(const Rows& rows) const;
  Matrix operator()(const Matrix& rows) const {
    return (*this)(Rows(rows.data(), rows.rows(), rows.cols()));
  }

 private:
  std::size_t in_, out_;
  const float* weights_;
  const float* bias_ = nullptr;
};

// One position in a run of sentences. Each sentence has gaps on both sides, which act as padding.
struct Input {
  std::int32_t word = -1;
  std::int32_t shape = -1;

  bool is_gap() const { return word < 0; }
};

// navec's vector for the word, from its codes, and then the vector for its shape.
class Embedding {
 public:
  Embedding(Weights& weights, std::size_t words, std::size_t shapes);

  std::size_t width() const { return parts_ * part_width_ + shape_width_; }
  void Write(Input input, float* out) const;

 private:
  std::size_t parts_, centroids_, part_width_, shape_width_;
  const std::uint8_t* indexes_;
  const float* codes_;
  const float* shapes_;
};

// A convolution that keeps the length, ReLU, and then batch norm.
class EncoderLayer {
 public:
  EncoderLayer(Weights& weights, const std::string& name, std::size_t in);

  std::size_t out() const { return out_; }
  std::size_t padding() const { return kernel_ / 2; }

  // The result lacks padding() rows at each end.
  Matrix operator()(const Matrix& rows) const;

 private:
  std::size_t in_, out_, kernel_;
  const float *weights_, *bias_;
  const float *mean_, *deviation_, *scale_, *shift_;
};

class Encoder {
 public:
  Encoder(Weights& weights, std::size_t layers, std::size_t words, std::size_t shapes);

  std::size_t width() const { return layers_.back().out(); }
  // How many gaps must lie between two sentences.
  std::size_t gap() const { return gap_; }

  // A row for each input.
  Matrix operator()(std::span<const Input> inputs) const;

 private:
  Embedding embedding_;
  std::vector<EncoderLayer> layers_;
  std::size_t gap_ = 0;
  std::size_t reach_ = 0;  // How far one word's features can depend on another.
};

}  // namespace loadcombine::tagging
