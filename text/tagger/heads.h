// From the features of one sentence to its labels.
#pragma once

#include <memory>

#include "loadcombine/tagger/tagger.h"
#include "text/tagger/layers.h"

namespace loadcombine::tagging {

struct Choice {
  std::int32_t label = 0;
  std::int32_t head = -1;
};

struct Labels {
  std::size_t count;
  std::optional<std::int32_t> pad;  // Never chosen. There is at least one other label.
};

class Head {
 public:
  virtual ~Head() = default;

  // One for each row, of which there is at least one. Of equal scores the first wins.
  virtual std::vector<Choice> Choose(const Rows& features) const = 0;
};

// Borrows the tensors.
std::unique_ptr<Head> MakeHead(TaggerKind kind, Weights& weights, std::size_t width, Labels labels);

}  // namespace loadcombine::tagging
