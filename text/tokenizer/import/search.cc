#include "text/tokenizer/import/search.h"

#include "loadcombine/serialize/file_tree.h"
#include "serialize/io/memory_source.h"

namespace loadcombine::text {

void Wanted::RefuseLowercase() const {
  if (options.lowercase)
    ThrowInvalid(
        "this has its own rules for case; lowercase and --cased are for a bare WordPiece "
        "vocabulary");
}

void Wanted::RefuseVocabulary() const {
  if (options.vocabulary)
    ThrowInvalid("this is no model, and so has no vocabulary records to choose from");
}

bool IsThere(const std::filesystem::path& path) {
  return OrThrow(LocalFiles().KindOf(path)) != FileTree::Kind::kAbsent;
}

std::string ContentOf(const std::filesystem::path& path, const Limits& limits) {
  return OrThrow(ReadWhole(OrThrow(OpenFile(path)), limits));
}

void RefuseAsAbsent(std::string_view message) { Throw(Missing(message)); }

}  // namespace loadcombine::text
