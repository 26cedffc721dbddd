#include "text/tagger/heads.h"

#include <limits>

namespace loadcombine::tagging {
namespace {

// How many rows get their scores at once, so that memory does not grow with words times labels.
constexpr Eigen::Index kRowsAtOnce = 96;

template <typename Take>
void ForEachBlock(const Rows& rows, Take take) {
  for (Eigen::Index first = 0; first < rows.rows(); first += kRowsAtOnce)
    take(first,
         Rows(rows.row(first).data(), std::min(kRowsAtOnce, rows.rows() - first), rows.cols()));
}

// The first of the highest, passing over `barred`. In range even if scores have overflowed to NaN.
std::int32_t BestOf(Eigen::Ref<Eigen::RowVectorXf> scores,
                    std::optional<std::int32_t> barred = {}) {
  if (barred) scores[*barred] = -std::numeric_limits<float>::infinity();
  const float* const begin = scores.data();
  const auto best = std::find(begin, begin + scores.size(), scores.maxCoeff()) - begin;
  if (best < scores.size() && best != barred) return static_cast<std::int32_t>(best);
  return barred == 0 ? 1 : 0;
}

Linear ScoresOfLabels(Weights& weights, std::size_t width, Labels labels) {
  const Linear scores(weights, "head.proj", width);
  if (scores.out() != labels.count)
    ThrowInvalid("head.proj scores ", Counted(scores.out(), "label"), ", and the vocabulary has ",
                 labels.count);
  return scores;
}

class BestForEachWord final : public Head {
 public:
  BestForEachWord(Weights& weights, std::size_t width, Labels labels)
      : scores_(ScoresOfLabels(weights, width, labels)), pad_(labels.pad) {}

  std::vector<Choice> Choose(const Rows& features) const override {
    std::vector<Choice> choices;
    ForEachBlock(features, [&](Eigen::Index /*first*/, const Rows& block) {
      Matrix scores = scores_(block);
      for (Eigen::Index i = 0; i < scores.rows(); ++i)
        choices.push_back({BestOf(scores.row(i), pad_)});
    });
    return choices;
  }

 private:
  Linear scores_;
  std::optional<std::int32_t> pad_;
};

// Viterbi's algorithm, with no scores for the start or the end.
class Crf final : public Head {
 public:
  Crf(Weights& weights, std::size_t width, Labels labels)
      : scores_(ScoresOfLabels(weights, width, labels)),
        transitions_(weights.Floats("head.crf.transitions", {labels.count, labels.count}),
                     static_cast<Eigen::Index>(labels.count),
                     static_cast<Eigen::Index>(labels.count)),
        pad_(labels.pad) {}

  std::vector<Choice> Choose(const Rows& features) const override {
    const Matrix emissions = scores_(features);
    const Eigen::Index words = emissions.rows(), labels = emissions.cols();
    std::vector<std::int32_t> came_from(emissions.size());
    Eigen::RowVectorXf best = emissions.row(0), next(labels);
    for (Eigen::Index word = 1; word < words; ++word) {
      for (Eigen::Index to = 0; to < labels; ++to)
        came_from[word * labels + to] = BestStep(best, to, emissions(word, to), next[to]);
      // Only differences count, and over a long text the sums would drown them.
      best = next.array() - (word % kRebaseEvery == 0 ? next.maxCoeff() : 0);
    }
    std::vector<Choice> choices(words);
    choices.back().label = BestOf(best, pad_);
    for (Eigen::Index word = words - 1; word > 0; --word)
      choices[word - 1].label = came_from[word * labels + choices[word].label];
    return choices;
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

// The two projections of a biaffine scorer, and the features that stand for the root.
class Biaffine {
 public:
  Biaffine(Weights& weights, const std::string& name, std::size_t width, std::size_t labels)
      : head_(weights, name + ".head.proj", width),
        tail_(weights, name + ".tail.proj", width),
        kernel_(weights.Floats(name + ".kernel", {head_.out(), labels * tail_.out()}), head_.out(),
                labels * tail_.out()),
        root_(weights.Floats(name + ".root", {width}), 1, static_cast<Eigen::Index>(width)) {}

  // Row i is to be multiplied with rows of Tails.
  Matrix Heads(const Rows& features) const {
    return kernel_(Matrix(head_(features).cwiseMax(0.0F)));
  }
  Matrix Tails(const Rows& features) const { return tail_(features).cwiseMax(0.0F); }
  const Rows& root() const { return root_; }

 private:
  Linear head_, tail_, kernel_;
  Rows root_;
};

// Each word takes its best head, so the result need not be a tree.
class Parser final : public Head {
 public:
  Parser(Weights& weights, std::size_t width, Labels labels)
      : arcs_(weights, "head", width, 1),
        relations_(weights, "rel", width, labels.count),
        labels_(labels) {}

  std::vector<Choice> Choose(const Rows& features) const override {
    const Matrix of_words = arcs_.Tails(features);
    Matrix candidates(of_words.cols(), 1 + of_words.rows());
    candidates << arcs_.Tails(arcs_.root()).transpose(), of_words.transpose();
    const Linear against_candidates(candidates.data(), candidates.rows(), candidates.cols());

    std::vector<Choice> choices(features.rows());
    ForEachBlock(features, [&](Eigen::Index first, const Rows& block) {
      Matrix scores = against_candidates(arcs_.Heads(block));
      Matrix of_heads(block.rows(), block.cols());
      for (Eigen::Index i = 0; i < block.rows(); ++i) {
        const std::int32_t head = choices[first + i].head = BestOf(scores.row(i));
        of_heads.row(i) = head == 0 ? relations_.root().row(0) : features.row(head - 1);
      }
      ChooseRelations(Rows(of_heads.data(), block.rows(), block.cols()), block, &choices[first]);
    });
    return choices;
  }

 private:
  void ChooseRelations(const Rows& of_heads, const Rows& of_words, Choice* choices) const {
    const Matrix heads = relations_.Heads(of_heads), tails = relations_.Tails(of_words);
    Eigen::RowVectorXf scores(labels_.count);
    for (Eigen::Index i = 0; i < heads.rows(); ++i) {
      for (Eigen::Index label = 0; label < scores.size(); ++label)
        scores[label] = heads.row(i).segment(label * tails.cols(), tails.cols()).dot(tails.row(i));
      choices[i].label = BestOf(scores, labels_.pad);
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
  return std::make_unique<BestForEachWord>(weights, width, labels);
}

}  // namespace loadcombine::tagging
