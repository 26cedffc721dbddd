// Compares two models, in a few megabytes of memory.
#pragma once

#include "loadcombine/serialize/model.h"

namespace loadcombine {

struct Difference {
  enum class Kind : std::uint8_t {
    kMissing,  // From the second model.
    kSurplus,  // In the second model.
    kRecordKind,
    kShape,
    kDtype,
    kLoD,  // Or the rows of a SelectedRows.
    kValues,
    kTokens,
  };

  Kind kind;
  std::string key;
  // What each model has, from kRecordKind to kDtype.
  std::string first, second;
  // For kValues and kTokens: how many differ, of how many.
  std::uint64_t count = 0, total = 0;
  // For kValues: the largest absolute difference, which is infinity between a NaN and a number.
  // All NaNs count as equal, and 0 and -0 as different. A complex value counts as two.
  double largest = 0;
  // For kValues between two dtypes: the Euclidean norm of the difference over that of the first
  // tensor, among the places where the first is finite.
  std::optional<double> relative;
};

// "missing", "surplus", "kind", "shape", "dtype", "lod", "values" or "tokens".
std::string_view NameOf(Difference::Kind kind);

struct Comparison {
  // Values are compared across dtypes too, so a record can have several entries.
  std::vector<Difference> differences;
  std::size_t pairs = 0;
  // Records pair by name, unless one of the models names none.
  bool by_position = false;
};

// One of the two may be a pipe. Metadata is not compared. Fails only if a model cannot be read.
absl::StatusOr<Comparison> Compare(const Model& first, const Model& second);

}  // namespace loadcombine
