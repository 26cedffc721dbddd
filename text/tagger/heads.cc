// The output layers: a label for each word, a CRF, and a biaffine dependency parser.
#include <limits>

#include "text/tagger/layers.h"

namespace loadcombine::tagging {
namespace {

// Rows are scored in blocks, so that memory does not grow with words times labels.
constexpr Eigen::Index kBlockRows = 96;

template <typename Visit>
void ForEachBlock(const Rows& rows, Visit visit) {
  for (Eigen::Index first = 0; first < rows.rows(); first += kBlockRows)
    visit(first,
          Rows(rows.row(first).data(), std::min(kBlockRows, rows.rows() - first), rows.cols()));
}

// The index of the first maximum other than `excluded`. It is in range even if scores are NaN.
std::int32_t ArgMax(Eigen::Ref<Eigen::RowVectorXf> scores,
                    std::optional<std::int32_t> excluded = {}) {
  if (excluded) scores[*excluded] = -std::numeric_limits<float>::infinity();
  const float* const begin = scores.data();
  const auto best = std::find(begin, begin + scores.size(), scores.maxCoeff()) - begin;
  if (best < scores.size() && best != excluded) return static_cast<std::int32_t>(best);
  return excluded == 0 ? 1 : 0;
}

Linear LabelProjection(Weights& weights, std::size_t width, Labels labels) {
  const Linear scores(weights, "head.proj", width);
  if (scores.out() != labels.count)
    ThrowMismatched("head.proj scores ", Counted(scores.out(), "label"),
                    ", and the vocabulary has ", labels.count);
  return scores;
}

class ArgMaxHead final : public Head {
 public:
  ArgMaxHead(Weights& weights, std::size_t width, Labels labels)
      : scores_(LabelProjection(weights, width, labels)), pad_(labels.pad) {}

  std::vector<Prediction> Predict(const Rows& features) const override {
    std::vector<Prediction> predictions;
    ForEachBlock(features, [&](Eigen::Index /*first*/, const Rows& block) {
      Matrix scores = scores_(block);
      for (Eigen::Index i = 0; i < scores.rows(); ++i)
        predictions.push_back({ArgMax(scores.row(i), pad_)});
    });
    return predictions;
  }

 private:
  Linear scores_;
  std::optional<std::int32_t> pad_;
};

// A linear-chain CRF with no start or end scores, decoded by the Viterbi algorithm.
class Crf final : public Head {
 public:
  Crf(Weights& weights, std::size_t width, Labels labels)
      : scores_(LabelProjection(weights, width, labels)),
        transitions_(weights.Floats("head.crf.transitions", {labels.count, labels.count}),
                     static_cast<Eigen::Index>(labels.count),
                     static_cast<Eigen::Index>(labels.count)),
        pad_(labels.pad) {}

  std::vector<Prediction> Predict(const Rows& features) const override {
    const Matrix emissions = scores_(features);
    const Eigen::Index words = emissions.rows(), labels = emissions.cols();
    std::vector<std::int32_t> backpointers(emissions.size());
    Eigen::RowVectorXf best = emissions.row(0), next(labels);
    for (Eigen::Index word = 1; word < words; ++word) {
      for (Eigen::Index to = 0; to < labels; ++to)
        backpointers[word * labels + to] = BestStep(best, to, emissions(word, to), next[to]);
      // Only differences matter, and large sums over a long text would lose their precision.
      best = next.array() - (word % kRebaseEvery == 0 ? next.maxCoeff() : 0);
    }

    std::vector<Prediction> predictions(words);
    predictions.back().label = ArgMax(best, pad_);
    for (Eigen::Index word = words - 1; word > 0; --word)
      predictions[word - 1].label = backpointers[word * labels + predictions[word].label];
    return predictions;
  }

 private:
  static constexpr Eigen::Index kRebaseEvery = 256;

  std::int32_t BestStep(const Eigen::RowVectorXf& best, Eigen::Index to, float emission,
                        float& score) const {
    std::int32_t chosen = -1;
    for (std::int32_t from = 0; from < best.size(); ++from) {
      const float sum = best[from] + transitions_(from, to) + emission;
      if (from == pad_ || (chosen >= 0 && !(sum > score))) continue;
      chosen = from;
      score = sum;
    }
    return chosen;
  }

  Linear scores_;
  Rows transitions_;
  std::optional<std::int32_t> pad_;
};

// A biaffine scorer: its two projections, its kernel, and the features of the root.
class Biaffine {
 public:
  Biaffine(Weights& weights, const std::string& name, std::size_t width, std::size_t labels)
      : head_(weights, name + ".head.proj", width),
        tail_(weights, name + ".tail.proj", width),
        kernel_(weights.Floats(name + ".kernel", {head_.out(), labels * tail_.out()}), head_.out(),
                labels * tail_.out()),
        root_(weights.Floats(name + ".root", {width}), 1, static_cast<Eigen::Index>(width)) {}

  // The score of a pair is the dot product of a row of Heads and a row of Tails.
  Matrix Heads(const Rows& features) const {
    return kernel_(Matrix(head_(features).cwiseMax(0.0F)));
  }
  Matrix Tails(const Rows& features) const { return tail_(features).cwiseMax(0.0F); }
  const Rows& root() const { return root_; }

 private:
  Linear head_, tail_, kernel_;
  Rows root_;
};

// A greedy dependency parser. Each word takes its best head, so the result may not be a tree.
class Parser final : public Head {
 public:
  Parser(Weights& weights, std::size_t width, Labels labels)
      : arcs_(weights, "head", width, 1),
        relations_(weights, "rel", width, labels.count),
        labels_(labels) {}

  std::vector<Prediction> Predict(const Rows& features) const override {
    const Matrix word_rows = arcs_.Tails(features);
    Matrix candidates(word_rows.cols(), 1 + word_rows.rows());
    candidates << arcs_.Tails(arcs_.root()).transpose(), word_rows.transpose();
    const Linear score_arcs(candidates.data(), candidates.rows(), candidates.cols());

    std::vector<Prediction> predictions(features.rows());
    ForEachBlock(features, [&](Eigen::Index first, const Rows& block) {
      Matrix scores = score_arcs(arcs_.Heads(block));
      Matrix head_rows(block.rows(), block.cols());
      for (Eigen::Index i = 0; i < block.rows(); ++i) {
        const std::int32_t head = predictions[first + i].head = ArgMax(scores.row(i));
        head_rows.row(i) = head == 0 ? relations_.root().row(0) : features.row(head - 1);
      }
      PredictRelations(Rows(head_rows.data(), block.rows(), block.cols()), block,
                       &predictions[first]);
    });
    return predictions;
  }

 private:
  void PredictRelations(const Rows& head_rows, const Rows& word_rows,
                        Prediction* predictions) const {
    const Matrix heads = relations_.Heads(head_rows), tails = relations_.Tails(word_rows);
    Eigen::RowVectorXf scores(labels_.count);
    for (Eigen::Index i = 0; i < heads.rows(); ++i) {
      for (Eigen::Index label = 0; label < scores.size(); ++label)
        scores[label] = heads.row(i).segment(label * tails.cols(), tails.cols()).dot(tails.row(i));
      predictions[i].label = ArgMax(scores, labels_.pad);
    }
  }

  Biaffine arcs_, relations_;
  Labels labels_;
};

}  // namespace

std::unique_ptr<Head> MakeHead(TaggerKind kind, Weights& weights, std::size_t width,
                               Labels labels) {
  if (kind == TaggerKind::kEntities) return std::make_unique<Crf>(weights, width, labels);
  if (kind == TaggerKind::kSyntax) return std::make_unique<Parser>(weights, width, labels);
  return std::make_unique<ArgMaxHead>(weights, width, labels);
}

}  // namespace loadcombine::tagging
