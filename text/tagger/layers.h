// A tagger's layers, from words to features to labels. Every layer borrows its tensors.
#pragma once

#include <Eigen/Core>
#include <memory>

#include "loadcombine/tagger/tagger.h"
#include "text/tagger/weights.h"

namespace loadcombine::tagging {

// A row for each word.
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Rows = Eigen::Map<const Matrix>;

class Linear {
 public:
  // `name`.weight has shape [in, out]. A missing `name`.bias counts as zero.
  Linear(Weights& weights, const std::string& name, std::size_t in);
  // A matrix with no bias.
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

// One position in a batch of concatenated sentences. Gaps between sentences act as zero padding.
struct Input {
  std::int32_t word = -1;
  std::int32_t shape = -1;

  bool is_gap() const { return word < 0; }
};

// Concatenates navec's product-quantised word vector and the vector for the word's shape.
class Embedding {
 public:
  Embedding(Weights& weights, std::size_t words, std::size_t shapes);

  std::size_t width() const { return subvectors_ * subvector_width_ + shape_width_; }
  void Write(Input input, float* out) const;

 private:
  std::size_t subvectors_, centroids_, subvector_width_, shape_width_;
  const std::uint8_t* indexes_;
  const float* codes_;
  const float* shapes_;
};

// A 1-D convolution with "same" padding, then ReLU, then batch norm.
class EncoderLayer {
 public:
  EncoderLayer(Weights& weights, const std::string& name, std::size_t in);

  std::size_t out() const { return out_; }
  std::size_t padding() const { return kernel_ / 2; }

  // The result is shorter by padding() rows at each end.
  Matrix operator()(const Matrix& rows) const;

 private:
  std::size_t in_, out_, kernel_;
  const float *weights_, *bias_;
  const float *mean_, *std_, *scale_, *shift_;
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
  std::size_t radius_ = 0;  // The radius of the receptive field.
};

struct Prediction {
  std::int32_t label = 0;
  std::int32_t head = -1;
};

struct Labels {
  std::size_t count;
  std::optional<std::int32_t> pad;  // Never predicted. There is at least one other label.
};

// The output layer: from the features of one sentence to its labels.
class Head {
 public:
  virtual ~Head() = default;

  // One prediction for each row, of which there is at least one. The first of equal scores wins.
  virtual std::vector<Prediction> Predict(const Rows& features) const = 0;
};

// Borrows the tensors.
std::unique_ptr<Head> MakeHead(TaggerKind kind, Weights& weights, std::size_t width, Labels labels);

}  // namespace loadcombine::tagging
