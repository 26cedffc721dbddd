// A table of renaming rules, and its text form: docs/guides/renaming.md.
#pragma once

#include <absl/status/statusor.h>

#include "convert/transform/rename/pattern.h"
#include "loadcombine/convert/rename.h"

namespace loadcombine {

enum class Verb : std::uint8_t {
  kRename,
  kCopy,
  kDrop,
  kHead,
  kSlice,
  kTranspose,
  kBroadcast,
  kZero,
  kExpect,
  kLinear,
  kEmbedding,
  kLayout,
};

std::string_view NameOf(Verb verb);

// As in Python: a negative position counts from the end.
struct SliceBounds {
  std::optional<std::int64_t> begin, end;
  std::int64_t step = 1;
};

struct Rule {
  Verb verb;
  NamePattern pattern;
  NamePattern target;                 // kRename and kCopy.
  std::vector<SliceBounds> bounds;    // kSlice.
  std::vector<std::int64_t> numbers;  // The axes of kTranspose, or the rows of kBroadcast.
  std::string layout;                 // kLayout.
  std::string place;                  // "my.rules: line 3".
  bool is_of_preset = false;
};

struct RuleTable {
  std::vector<Rule> rules;
  bool keeps_heads = false;
  std::vector<std::string> presets;      // Those that it includes.
  std::optional<RenameTargets> targets;  // As in RenameOptions.
};

// `name` is for messages, and safe to print.
absl::StatusOr<RuleTable> ParseRules(std::string_view text, std::string_view name);

}  // namespace loadcombine
