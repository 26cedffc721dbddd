// Tells whether two models are the same, in bounded memory: docs/guides/comparing.md.
#pragma once

#include "loadcombine/convert/rename.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

// A record of the first model, and the one of the second that it was compared with.
struct RecordPair {
  enum class Method : std::uint8_t {
    kName,
    kPosition,
    kLayerName,     // An export's, from its .pdiparams.info.
    kVariableName,  // From a checkpoint's table, or an export's program.
    kDeepcopy,      // The same, but for suffixes such as "_deepcopy_3".
    kPrefix,        // The name, but for the prefixes in Comparison.
    kContent,
    kDuplicate,  // By content, with a record that is also in another pair.
  };
  // How the elements of the second lie, as against those of the first.
  enum class Layout : std::uint8_t { kSame, kReshaped, kTransposed };

  std::string first, second;
  Method method = Method::kName;
  Layout layout = Layout::kSame;
  // Whether the values agree in that layout, within the tolerance. The dtypes may still differ.
  bool is_equal = false;
  // For a pair by content: other tensors have these values too, so the choice was arbitrary.
  bool is_ambiguous = false;
  // The largest absolute difference, also if it is within the tolerance.
  double largest = 0;

  bool is_by_content() const { return method == Method::kContent || method == Method::kDuplicate; }
};

// "name", "position", "layer_name", "variable_name", "deepcopy", "prefix", "content" or
// "duplicate".
std::string_view NameOf(RecordPair::Method method);
// "same", "reshaped" or "transposed".
std::string_view NameOf(RecordPair::Layout layout);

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
  // What each model has, from kRecordKind to kDtype. For kValues, the name of a raw type: then
  // bytes are counted, and `largest` is infinity.
  std::string first, second;
  // For kValues and kTokens: how many differ, of how many.
  std::uint64_t count = 0, total = 0;
  // For kValues: the largest absolute difference, which is infinity between a NaN and a number.
  // All NaNs count as equal, and without a tolerance 0 and -0 as different. A complex value counts
  // as two.
  double largest = 0;
  // For kValues between two dtypes: the Euclidean norm of the difference over that of the first
  // tensor, among the places where the first is finite.
  std::optional<double> relative;

  // For kShape and kValues: the layout that explains the difference, if one does.
  RecordPair::Layout layout = RecordPair::Layout::kSame;
  // The key under which the other model has this record's values, if it does.
  std::optional<std::string> found_as;
  // For kMissing and kSurplus: it looks like a counter or a graph's constant, and not a weight.
  bool is_constant = false;
};

// "missing", "surplus", "kind", "shape", "dtype", "lod", "values" or "tokens".
std::string_view NameOf(Difference::Kind kind);

struct Comparison {
  // `differences` is empty for the first two, and only for those.
  enum class Verdict : std::uint8_t {
    kSame,         // Names or positions pair every record, and the values agree.
    kSameWeights,  // Each has the other's weights, in a form that was bound to differ.
    kRearranged,   // Each has the other's values, but under other names, layouts or dtypes.
    kUnknown,      // Batch norms seem to be folded in one, and nothing else differs.
    kDifferent,
  };

  // Values are compared across dtypes too, so a record can have several entries.
  std::vector<Difference> differences;
  std::size_t pairs = 0;
  // Records pair by position if one of the models names none.
  bool by_position = false;

  Verdict verdict = Verdict::kSame;
  // In the first model's order.
  std::vector<RecordPair> pairing;
  // What does not count as a difference: dtypes under a tolerance, and the layouts and constants
  // that lead to kSameWeights.
  std::vector<Difference> accepted;
  // What pairs of Method::kPrefix leave out of the names. One may be empty.
  std::string first_prefix, second_prefix;
  // How many batch norms only this model has, where the other seems to have folded them.
  std::size_t first_batch_norms = 0, second_batch_norms = 0;
  // The records of the first model that the rules left out.
  std::vector<std::string> dropped;
  // Those of the rules, and pairs that a limit may have hidden. Safe to print.
  std::vector<std::string> warnings;
};

// "same", "same_weights", "rearranged", "unknown" or "different".
std::string_view NameOf(Comparison::Verdict verdict);

struct CompareOptions {
  // Applied to the first model. Its `targets` are taken from the second.
  std::optional<RenameOptions> rename;
  // As in numpy.isclose, two finite values agree if |first - second| <= atol + rtol * |second|.
  // Both must be finite and not negative.
  double atol = 0;
  double rtol = 0;
};

// To pair an export by its layers' names, open it with OpenOptions::layer_names. Either model may
// be a pipe. Metadata is not compared. Fails only for bad options, or if a model cannot be read.
absl::StatusOr<Comparison> Compare(const Model& first, const Model& second,
                                   const CompareOptions& options = {});

}  // namespace loadcombine
