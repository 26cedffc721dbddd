#include "text/tagger/layers.h"

#include "text/tagger/product/product.h"

namespace loadcombine::tagging {
namespace {

using RowArray = Eigen::Map<const Eigen::Array<float, 1, Eigen::Dynamic>>;

constexpr std::size_t kMaxLayers = 64, kMaxKernel = 63;

Matrix MatMul(Product product) {
  Matrix out(product.rows, product.columns);
  product.out = out.data();
  Multiply(product);
  return out;
}

}  // namespace

Linear::Linear(Weights& weights, const std::string& name, std::size_t in)
    : in_(in),
      out_(weights.DimsOf(name + ".weight", 2)[1]),
      weights_(weights.Floats(name + ".weight", {in_, out_})),
      bias_(weights.OptionalFloats(name + ".bias", out_)) {}

Matrix Linear::operator()(const Rows& rows) const {
  return MatMul({rows.data(), in_, weights_, bias_, nullptr, static_cast<std::size_t>(rows.rows()),
                 in_, out_});
}

Embedding::Embedding(Weights& weights, std::size_t words, std::size_t shapes) {
  const std::vector<std::size_t> sizes = weights.DimsOf("emb.word.codes", 3);
  subvectors_ = sizes[0];
  centroids_ = sizes[1];
  subvector_width_ = sizes[2];
  shape_width_ = weights.DimsOf("emb.shape.weight", 2)[1];
  codes_ = weights.Floats("emb.word.codes", {subvectors_, centroids_, subvector_width_});
  indexes_ = weights.Bytes("emb.word.indexes", {words, subvectors_});
  shapes_ = weights.Floats("emb.shape.weight", {shapes, shape_width_});
  if (centroids_ <= UINT8_MAX &&
      *std::max_element(indexes_, indexes_ + words * subvectors_) >= centroids_)
    ThrowMalformed("emb.word.indexes points beyond the ", Counted(centroids_, "centroid"),
                   " of its codes");
}

void Embedding::Write(Input input, float* out) const {
  const std::uint8_t* const indexes = indexes_ + input.word * subvectors_;
  for (std::size_t part = 0; part < subvectors_; ++part) {
    const float* const code = codes_ + (part * centroids_ + indexes[part]) * subvector_width_;
    if (subvector_width_ == 3) {  // navec's width. A variable-length copy is 5 times slower.
      out = std::copy_n(code, 3, out);
    } else {
      out = std::copy_n(code, subvector_width_, out);
    }
  }
  std::copy_n(shapes_ + input.shape * shape_width_, shape_width_, out);
}

EncoderLayer::EncoderLayer(Weights& weights, const std::string& name, std::size_t in) : in_(in) {
  const std::vector<std::size_t> sizes = weights.DimsOf(name + ".conv.weight", 3);
  kernel_ = sizes[0];
  out_ = sizes[2];
  if (kernel_ % 2 == 0 || kernel_ > kMaxKernel)
    ThrowUnsupported(name, " has a kernel of ", kernel_, ", which should be odd and at most ",
                     kMaxKernel);
  if (sizes[1] != in) {
    ThrowMismatched(
        name, " takes ", Counted(sizes[1], "channel"), " and is given ", in,
        "; the embeddings may be another model's, or it has groups, which are not supported");
  }

  weights_ = weights.Floats(name + ".conv.weight", {kernel_, in_, out_});
  bias_ = weights.OptionalFloats(name + ".conv.bias", out_);
  mean_ = weights.Floats(name + ".norm.mean", {out_});
  std_ = weights.Floats(name + ".norm.std", {out_});
  scale_ = weights.OptionalFloats(name + ".norm.weight", out_);
  shift_ = weights.OptionalFloats(name + ".norm.bias", out_);
  if (*std::min_element(std_, std_ + out_) <= 0) ThrowMalformed(name, ".norm.std is not above 0");
}

// The input windows overlap in memory, so the convolution is one GEMM with no im2col copy.
Matrix EncoderLayer::operator()(const Matrix& rows) const {
  const std::size_t count = rows.rows() - 2 * padding();
  Matrix out = MatMul({rows.data(), in_, weights_, bias_, nullptr, count, kernel_ * in_, out_});
  const auto per_channel = [this](const float* values) {
    return RowArray(values, static_cast<Eigen::Index>(out_));
  };
  for (Eigen::Index i = 0; i < out.rows(); ++i) {
    auto row = out.row(i).array();
    row = (row.max(0.0F) - per_channel(mean_)) / per_channel(std_);
    if (scale_ != nullptr) row *= per_channel(scale_);
    if (shift_ != nullptr) row += per_channel(shift_);
  }
  return out;
}

Encoder::Encoder(Weights& weights, std::size_t layers, std::size_t words, std::size_t shapes)
    : embedding_(weights, words, shapes) {
  if (layers == 0 || layers > kMaxLayers)
    ThrowUnsupported("the encoder should have 1 to ", kMaxLayers, " layers");
  for (std::size_t i = 0; i < layers; ++i) {
    const std::size_t in = i == 0 ? embedding_.width() : width();
    const std::size_t padding =
        layers_.emplace_back(weights, Cat("encoder.layers.", i), in).padding();
    gap_ = std::max(gap_, padding);
    radius_ += padding;
  }
}

// Works on one window at a time, with `radius_` extra inputs on each side, so that the activations
// stay in the cache however long the text is.
Matrix Encoder::operator()(std::span<const Input> inputs) const {
  constexpr std::ptrdiff_t kWindow = 240;
  const std::ptrdiff_t count = std::ssize(inputs);
  const auto input_at = [&](std::ptrdiff_t at) {
    return at < 0 || at >= count ? Input() : inputs[at];
  };

  Matrix features(count, width());
  for (std::ptrdiff_t begin = 0; begin < count; begin += kWindow) {
    const std::ptrdiff_t size = std::min(kWindow, count - begin);
    std::ptrdiff_t first = begin - static_cast<std::ptrdiff_t>(radius_);
    Matrix rows(size + 2 * radius_, embedding_.width());
    for (std::ptrdiff_t i = 0; i < rows.rows(); ++i) {
      if (const Input input = input_at(first + i); !input.is_gap())
        embedding_.Write(input, &rows(i, 0));
    }
    for (const EncoderLayer& layer : layers_) {
      for (std::ptrdiff_t i = 0; i < rows.rows(); ++i) {
        if (input_at(first + i).is_gap()) rows.row(i).setZero();
      }
      rows = layer(rows);
      first += static_cast<std::ptrdiff_t>(layer.padding());
    }
    features.middleRows(begin, size) = rows;
  }
  return features;
}

}  // namespace loadcombine::tagging
