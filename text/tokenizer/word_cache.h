// Remembers the ids of recent words, since nine words in ten of any text have come before.
#pragma once

#include <absl/functional/function_ref.h>

#include "loadcombine/core/buffer.h"
#include "loadcombine/tokenizer/encoding.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {

// For one thread and one model. Words are compared whole, so a collision costs only time.
class WordCache {
 public:
  using Encoder = absl::FunctionRef<const Pieces&(std::span<const std::string_view> words)>;

  // Adds the ids of each of `words`, which lie in `text`, to `ids`.
  void Encode(std::string_view text, std::span<const Span> words, Encoder encode,
              Growing<std::int32_t>& ids);

 private:
  // A word of up to 15 bytes and its length, or else the hash of a longer one.
  struct Key {
    std::uint64_t low, high;
  };

  // A short word with up to three ids has them here. For any other, ids[0] is a position in
  // `spilled_`, which has the ids and then the bytes of a long word.
  struct Entry {
    std::int32_t ids[3];
    std::uint32_t count;
  };

  struct Slot {
    Key key;
    Entry entry;
  };

  struct alignas(64) Bucket {
    Slot slots[2];
  };

  static Key KeyOf(std::string_view text, Span word);
  void Allocate();
  Bucket& BucketOf(Key key) const;
  void EncodeGroup(std::string_view text, std::span<const Span> words, Encoder encode,
                   Growing<std::int32_t>& ids);
  void Remember(Key key, std::string_view word, std::span<const Piece> pieces);

  Growing<std::string_view> missed_;
  Buffer memory_;
  Bucket* buckets_ = nullptr;
  std::int32_t* spilled_ = nullptr;
  std::size_t spilled_count_ = 0;
  std::size_t words_seen_ = 0;
};

}  // namespace loadcombine::text
