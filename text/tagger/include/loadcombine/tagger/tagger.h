// Runs an exported slovnet model: docs/guides/taggers.md.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/load.h"
#include "loadcombine/serialize/model.h"
#include "loadcombine/tagger/words.h"

namespace loadcombine {

namespace tagging {
class Network;
}

enum class TaggerKind : std::uint8_t { kEntities, kMorphology, kSyntax };

// "entities", "morphology" or "syntax".
std::string_view NameOf(TaggerKind kind);

// The longest sentence that a syntax model takes, because it scores every pair of words.
inline constexpr std::size_t kMostWordsForSyntax = 4096;

// The labels in a result live as long as any copy of the tagger.
struct TaggedWord {
  TextRange range;
  std::string_view label;  // Such as "B-PER", "NOUN|Case=Nom|Number=Sing" or "nsubj".
  std::int32_t head = -1;  // For syntax: the number of a word, from 1, or 0 for the root.

  // Of a morphology label: "NOUN", and "Case=Nom|Number=Sing" or nothing.
  std::string_view part_of_speech() const { return label.substr(0, label.find('|')); }
  std::string_view features() const {
    return label.substr(std::min(label.size(), part_of_speech().size() + 1));
  }
  // The same as keys and values.
  std::vector<std::pair<std::string_view, std::string_view>> FeatureList() const;

  bool operator==(const TaggedWord&) const = default;
};

struct Entity {
  TextRange range;
  std::string_view type;  // Such as "PER".

  bool operator==(const Entity&) const = default;
};

struct Tagged {
  std::vector<TaggedWord> words;
  std::vector<Entity> entities;  // From an entity model only.

  bool operator==(const Tagged&) const = default;
};

struct TaggerOptions {
  // kMap reads only the embeddings that are used, and verifies no checksum: see LoadMode.
  LoadMode mode = LoadMode::kCopy;
  Limits limits;
};

// Immutable, cheap to copy, and thread-safe. A result does not depend on the rest of its batch.
class Tagger {
 public:
  // A file from ExportTagger. InvalidArgument for any other model, and for shapes that do not fit.
  static absl::StatusOr<Tagger> Load(const std::filesystem::path& path,
                                     const TaggerOptions& options = {});
  static absl::StatusOr<Tagger> Load(const Model& model, LoadMode mode = LoadMode::kCopy);

  TaggerKind kind() const;

  // For morphology and syntax, a text is one sentence. One with no word gives an empty result.
  // InvalidArgument as from SplitWords, and beyond kMostWordsForSyntax.
  absl::StatusOr<Tagged> Tag(std::string_view text) const;

  // `threads` is a maximum, and 0 means the number of usable CPUs. An error gives the index of the
  // first text that failed.
  absl::StatusOr<std::vector<Tagged>> TagBatch(std::span<const std::string_view> texts,
                                               std::size_t threads = 0) const;

  // For sentences that are split already. Ranges are as if one space stood between the words.
  // An empty word is InvalidArgument.
  absl::StatusOr<std::vector<Tagged>> TagWords(
      std::span<const std::vector<std::string_view>> sentences, std::size_t threads = 0) const;

 private:
  explicit Tagger(std::shared_ptr<const tagging::Network> network);

  std::shared_ptr<const tagging::Network> network_;
};

}  // namespace loadcombine
