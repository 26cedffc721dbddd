// Caches the ids of recent words, because about nine words in ten of a text are repeats.
#pragma once

#include <absl/functional/function_ref.h>

#include "loadcombine/core/buffer.h"
#include "loadcombine/tokenizer/encoding.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {

// A two-way set-associative cache for one thread and one model. Words are compared in full, so a
// hash collision costs only time.
class WordCache {
 public:
  using Encoder = absl::FunctionRef<const Pieces&(std::span<const std::string_view> words)>;

  // Appends the ids of `words`, which are spans of `text`, to `ids`. `encode` gets the misses.
  void Encode(std::string_view text, std::span<const Span> words, Encoder encode,
              AppendBuffer<std::int32_t>& ids);

 private:
  // A word of up to 15 bytes, or the hash of a longer one, together with its length.
  struct Key {
    std::uint64_t low, high;
  };

  // A short word with up to three ids stores them inline. Otherwise ids[0] is an offset in
  // `spilled_`, which holds the ids and then, for a long word, its bytes.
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
                   AppendBuffer<std::int32_t>& ids);
  void Insert(Key key, std::string_view word, std::span<const Piece> pieces);

  AppendBuffer<std::string_view> missed_;
  Buffer memory_;
  Bucket* buckets_ = nullptr;
  std::int32_t* spilled_ = nullptr;
  std::size_t spilled_count_ = 0;
  std::size_t words_seen_ = 0;
};

}  // namespace loadcombine::text
