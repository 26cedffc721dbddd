// Unicode's four normal forms. utf8proc has the data; this keeps track of origins.
#pragma once

#include <vector>

#include "text/characters.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

struct NormalForm {
  bool composes = false;
  bool is_compatibility = false;
  // `tokenizers` uses Unicode 9, and leaves newer characters unchanged.
  bool uses_latest_unicode = false;
};

Text Normalize(Text text, NormalForm form, Editors& editors);

// A combining sequence: characters that are normalised together, as they may reorder or compose.
class Cluster {
 public:
  struct Item {
    char32_t point;
    std::uint32_t origin;  // Set by Finish.
    std::int32_t combining_class;
    // How many input characters it accounts for: 0 for the tail of a decomposition.
    std::int32_t consumed;
  };

  explicit Cluster(NormalForm form) : form_(form) {}

  void Add(char32_t point, std::uint32_t properties, std::size_t origin);

  // Normalises what was added since the last call. The result is valid until the next Add.
  std::span<const Item> Finish();

 private:
  void Reorder();
  void Compose();

  NormalForm form_;
  std::vector<Item> items_;
  std::vector<std::uint32_t> origins_;
};

}  // namespace loadcombine::text
