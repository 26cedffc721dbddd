#include "tokenizer/word_cache.h"

#include <cstring>

#include "core/checksum.h"
#include "core/huge_pages.h"

namespace loadcombine::text {
namespace {

constexpr int kBucketBits = 16;
constexpr std::size_t kBucketBytes = std::size_t{64} << kBucketBits;
constexpr std::size_t kSpillBytes = 2 << 20;
constexpr std::size_t kShortWord = 15, kLongestWord = 255;
constexpr std::uint32_t kInlineIds = 3, kSpilled = 1U << 31;
// A program that encodes a few lines should not pay for the memory.
constexpr std::size_t kWordsBeforeCaching = 2048;

void AddIds(std::span<const Piece> pieces, Growing<std::int32_t>& ids) {
  ids.SetEnd(std::ranges::transform(pieces, ids.Room(pieces.size()), &Piece::id).out);
}

}  // namespace

inline WordCache::Key WordCache::KeyOf(std::string_view text, Span word) {
  static constexpr auto kMasks = [] {
    std::array<Key, kShortWord + 1> masks{};
    for (std::size_t size = 1; size <= kShortWord; ++size) {
      masks[size] = masks[size - 1];
      (size <= 8 ? masks[size].low : masks[size].high) |= std::uint64_t{0xFF} << (size - 1) % 8 * 8;
    }
    return masks;
  }();
  const std::size_t size = word.end - word.begin;
  if (size > kShortWord) {
    const std::size_t hashed = std::min(size, kLongestWord);
    return {Xxh3(std::as_bytes(std::span(&text[word.begin], hashed))), size | 0xFFULL << 56};
  }
  Key key{};
  if (text.size() - word.begin >= sizeof key) {
    std::memcpy(&key, &text[word.begin], sizeof key);
    return {key.low & kMasks[size].low, (key.high & kMasks[size].high) | size << 56};
  }
  std::memcpy(&key, &text[word.begin], size);
  return {key.low, key.high | size << 56};
}

void WordCache::Allocate() {
  memory_ = OrRefuse(MapHugePages(kBucketBytes + kSpillBytes));
  buckets_ = reinterpret_cast<Bucket*>(memory_.data());
  spilled_ = reinterpret_cast<std::int32_t*>(memory_.data() + kBucketBytes);
}

// Buckets are fetched for a group of words before any is read, so that the waits overlap.
void WordCache::Encode(std::string_view text, std::span<const Span> words, Encoder encode,
                       Growing<std::int32_t>& ids) {
  const auto text_of = [text](Span word) { return text.substr(word.begin, word.end - word.begin); };
  if (buckets_ == nullptr) {
    if ((words_seen_ += words.size()) < kWordsBeforeCaching) {
      for (const Span word : words) AddIds(encode(text_of(word)), ids);
      return;
    }
    Allocate();
  }
  constexpr std::size_t kGroup = 64;
  std::array<Key, kGroup> keys;
  std::array<Bucket*, kGroup> buckets;
  for (std::size_t count = 0; !words.empty(); words = words.subspan(count)) {
    count = std::min(kGroup, words.size());
    for (std::size_t i = 0; i < count; ++i) {
      const Key key = keys[i] = KeyOf(text, words[i]);
      const std::uint64_t hash = key.low * 0x9E3779B97F4A7C15 + key.high * 0xC2B2AE3D27D4EB4F;
      buckets[i] = &buckets_[hash >> (64 - kBucketBits)];
      __builtin_prefetch(buckets[i]);
    }
    std::int32_t* out = ids.Room(kInlineIds * kGroup + 1);
    for (std::size_t i = 0; i < count; ++i) {
      const auto differs = [key = keys[i]](const Slot& slot) {
        return ((slot.key.low ^ key.low) | (slot.key.high ^ key.high)) != 0;
      };
      const Slot& slot = buckets[i]->slots[differs(buckets[i]->slots[0]) ? 1 : 0];
      if (!differs(slot) && slot.count <= kInlineIds) [[likely]] {
        std::memcpy(out, slot.ids, sizeof slot.ids);
        out += slot.count;
        continue;
      }
      ids.SetEnd(out);
      const std::string_view word = text_of(words[i]);
      if (differs(slot) || !AddSpilled(slot, word, ids)) {
        const std::size_t before = ids.size();
        AddIds(encode(word), ids);
        Remember(keys[i], word, ids.span().subspan(before), *buckets[i]);
      }
      out = ids.Room(kInlineIds * kGroup + 1);
    }
    ids.SetEnd(out);
  }
}

bool WordCache::AddSpilled(const Slot& slot, std::string_view word,
                           Growing<std::int32_t>& ids) const {
  const std::int32_t* const stored = &spilled_[slot.ids[0]];
  const std::size_t count = slot.count - kSpilled;
  if (word.size() > kShortWord && std::memcmp(stored + count, word.data(), word.size()) != 0)
    return false;
  ids.Add(stored, count);
  return true;
}

void WordCache::Remember(Key key, std::string_view word, std::span<const std::int32_t> ids,
                         Bucket& bucket) {
  if (std::max(word.size(), ids.size()) > kLongestWord) return;
  Slot slot{key, {}, static_cast<std::uint32_t>(ids.size())};
  if (word.size() <= kShortWord && ids.size() <= kInlineIds) {
    std::ranges::copy(ids, slot.ids);
  } else {
    const std::size_t bytes = word.size() > kShortWord ? word.size() : 0;
    const std::size_t needed = ids.size() + (bytes + 3) / 4;
    if (spilled_count_ + needed > kSpillBytes / 4) {
      std::memset(buckets_, 0, kBucketBytes);
      spilled_count_ = 0;
    }
    slot.ids[0] = static_cast<std::int32_t>(spilled_count_);
    slot.count += kSpilled;
    std::memcpy(std::ranges::copy(ids, &spilled_[spilled_count_]).out, word.data(), bytes);
    spilled_count_ += needed;
  }
  bucket.slots[1] = std::exchange(bucket.slots[0], slot);
}

}  // namespace loadcombine::text
