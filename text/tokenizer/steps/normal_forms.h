// Unicode's four normal forms. utf8proc has the data; this keeps track of origins.
#pragma once

#include <vector>

#include "text/characters.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

struct NormalForm {
  bool composes = false;
  bool is_compatibility = false;
  // `tokenizers` has the forms of Unicode 9, and leaves later characters alone.
  bool has_late_characters = false;
};

Text Normalize(Text text, NormalForm form, Editors& editors);

// Characters that a form must take together, since they may be reordered or composed.
class Cluster {
 public:
  struct Item {
    char32_t point;
    std::uint32_t origin;  // Set by Finish.
    std::int32_t combining_class;
    // How many of the added characters it stands for: 0 for the rest of a decomposition.
    std::int32_t takes;
  };

  explicit Cluster(NormalForm form) : form_(form) {}

  void Add(char32_t point, std::uint32_t properties, std::size_t origin);

  // What was added since the last call, in the form. Valid until the next Add.
  std::span<const Item> Finish();

 private:
  void Order();
  void Compose();

  NormalForm form_;
  std::vector<Item> items_;
  std::vector<std::uint32_t> origins_;
};

}  // namespace loadcombine::text
