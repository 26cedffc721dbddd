// Renames and reshapes a model's tensors by a table of rules: docs/guides/renaming.md.
#pragma once

#include "loadcombine/serialize/model.h"

namespace loadcombine {

// What is known of a tensor in the model that the result is meant for. Either part may be empty.
struct RenameTarget {
  Shape shape;
  std::string variable;  // Paddle's name for it, such as "linear_0.w_0".
};

using RenameTargets = std::map<std::string, RenameTarget>;

struct RenameOptions {
  // A preset's name, "auto" for the preset of the model's config, or else the path of a table.
  std::string table;
  // Whether to keep what the table marks as heads. By default the table says.
  std::optional<bool> keep_heads;
  // By the new names. They help a `layout` rule to tell linear layers from embeddings. A matrix
  // that it cannot tell is an error, or only a warning if there are targets and none has its shape.
  std::optional<RenameTargets> targets;
};

// What became of one tensor that did not stay as it was.
struct Change {
  std::string from;
  std::optional<std::string> to;  // Nothing if it is dropped.
  Shape before, after;
  std::vector<std::string> steps;  // The verbs other than "rename" that acted on it, in order.
};

struct Renamed {
  Model model;  // Its warnings also tell of rules that matched nothing.
  std::vector<Change> changes;
};

// Reads no tensor, unless the model cannot seek and so is read into memory. Order is kept. The
// result shares the model's sources, and has no program. InvalidArgument for a bad table, and
// OutOfRange for a slice that does not lie within its tensor.
absl::StatusOr<Renamed> Rename(const Model& model, const RenameOptions& options);

}  // namespace loadcombine
