#include "text/tokenizer/word_cache.h"

#include <cstring>

#include "core/checksum.h"
#include "core/platform/platform.h"

namespace loadcombine::text {
namespace {

constexpr int kBucketBits = 16;
constexpr std::size_t kBucketBytes = std::size_t{64} << kBucketBits;
constexpr std::size_t kSpillBytes = 2 << 20;
constexpr std::size_t kMaxInlineBytes = 15, kMaxCachedBytes = 255;
constexpr std::uint32_t kInlineIds = 3, kSpilled = 1U << 31, kMissing = ~0U;
constexpr std::size_t kGroupSize = 256;
// A program that encodes a few lines should not pay for the memory.
constexpr std::size_t kWordsBeforeCaching = 2048;

std::string_view WordAt(std::string_view text, Span word) {
  return {text.data() + word.begin, word.end - word.begin};
}

void AddIds(std::span<const Piece> pieces, AppendBuffer<std::int32_t>& ids) {
  ids.SetEnd(std::ranges::transform(pieces, ids.Reserve(pieces.size()), &Piece::id).out);
}

}  // namespace

inline WordCache::Key WordCache::KeyOf(std::string_view text, Span word) {
  static constexpr auto kMasks = [] {
    std::array<Key, kMaxInlineBytes + 1> masks{};
    for (std::size_t size = 1; size <= kMaxInlineBytes; ++size) {
      masks[size] = masks[size - 1];
      (size <= 8 ? masks[size].low : masks[size].high) |= std::uint64_t{0xFF} << (size - 1) % 8 * 8;
    }
    return masks;
  }();
  const std::size_t size = word.end - word.begin;
  if (size > kMaxInlineBytes) {
    const std::size_t hashed = std::min(size, kMaxCachedBytes);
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
  memory_ = OrThrow(MapHugePages(kBucketBytes + kSpillBytes));
  buckets_ = reinterpret_cast<Bucket*>(memory_.data());
  spilled_ = reinterpret_cast<std::int32_t*>(memory_.data() + kBucketBytes);
}

inline WordCache::Bucket& WordCache::BucketOf(Key key) const {
  return buckets_[(key.low * 0x9E3779B97F4A7C15 + key.high * 0xC2B2AE3D27D4EB4F) >>
                  (64 - kBucketBits)];
}

void WordCache::Encode(std::string_view text, std::span<const Span> words, Encoder encode,
                       AppendBuffer<std::int32_t>& ids) {
  if (buckets_ == nullptr && (words_seen_ += words.size()) >= kWordsBeforeCaching) Allocate();
  for (std::size_t count = 0; !words.empty(); words = words.subspan(count)) {
    count = buckets_ == nullptr ? 1 : std::min(kGroupSize, words.size());
    if (buckets_ == nullptr) {
      AddIds(encode({{WordAt(text, words[0])}}).items.span(), ids);
    } else {
      EncodeGroup(text, words.first(count), encode, ids);
    }
  }
}

// Works in passes, so that memory accesses overlap and the model gets many words at once.
void WordCache::EncodeGroup(std::string_view text, std::span<const Span> words, Encoder encode,
                            AppendBuffer<std::int32_t>& ids) {
  // Compute the keys, and prefetch their buckets.
  std::array<Key, kGroupSize> keys;
  for (std::size_t i = 0; i < words.size(); ++i) {
    keys[i] = KeyOf(text, words[i]);
    __builtin_prefetch(&BucketOf(keys[i]));
  }

  // Probe without branches. A miss sets the count to kMissing.
  std::array<Entry, kGroupSize> entries;
  std::array<std::uint16_t, kGroupSize> slow;
  std::size_t slow_count = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto differs = [key = keys[i]](const Slot& slot) {
      return ((slot.key.low ^ key.low) | (slot.key.high ^ key.high)) != 0;
    };
    const Slot* const slots = BucketOf(keys[i]).slots;
    const Slot& slot = slots[differs(slots[0]) ? 1 : 0];
    entries[i] = slot.entry;
    entries[i].count |= -std::uint32_t{differs(slot)};
    slow[slow_count] = i;
    slow_count += entries[i].count > kInlineIds ? 1 : 0;
  }

  // Compare long words in full, and send all misses to the model.
  missed_.Clear();
  std::size_t max_ids = kInlineIds * words.size() + 1;
  for (const std::size_t i : std::span(slow).first(slow_count)) {
    const std::string_view word = WordAt(text, words[i]);
    Entry& entry = entries[i];
    if (entry.count != kMissing && word.size() > kMaxInlineBytes) {
      const std::int32_t* const cached = &spilled_[entry.ids[0] + (entry.count - kSpilled)];
      if (std::memcmp(cached, word.data(), word.size()) != 0) entry.count = kMissing;
    }
    if (entry.count == kMissing) {
      entry.ids[0] = static_cast<std::int32_t>(missed_.size());
      missed_.Add(word);
    } else {
      max_ids += entry.count - kSpilled;
    }
  }
  const Pieces& pieces = encode(missed_.span());

  // Write the ids in order, and only then cache the misses, which may evict spilled ids.
  std::int32_t* out = ids.Reserve(max_ids + pieces.items.size());
  for (const Entry& entry : std::span(entries).first(words.size())) {
    if (entry.count <= kInlineIds) [[likely]] {
      std::memcpy(out, &entry, sizeof entry);
      out += entry.count;
    } else if (entry.count == kMissing) {
      out = std::ranges::transform(pieces.OfWord(entry.ids[0]), out, &Piece::id).out;
    } else {
      out = std::copy_n(&spilled_[entry.ids[0]], entry.count - kSpilled, out);
    }
  }
  ids.SetEnd(out);
  for (const std::size_t i : std::span(slow).first(slow_count)) {
    if (entries[i].count == kMissing)
      Insert(keys[i], missed_[entries[i].ids[0]], pieces.OfWord(entries[i].ids[0]));
  }
}

void WordCache::Insert(Key key, std::string_view word, std::span<const Piece> pieces) {
  if (std::max(word.size(), pieces.size()) > kMaxCachedBytes) return;
  Entry entry{{}, static_cast<std::uint32_t>(pieces.size())};
  if (word.size() <= kMaxInlineBytes && pieces.size() <= kInlineIds) {
    std::ranges::transform(pieces, entry.ids, &Piece::id);
  } else {
    const std::size_t bytes = word.size() > kMaxInlineBytes ? word.size() : 0;
    const std::size_t needed = pieces.size() + (bytes + 3) / 4;
    if (spilled_count_ + needed > kSpillBytes / 4) {
      std::memset(buckets_, 0, kBucketBytes);
      spilled_count_ = 0;
    }
    entry.ids[0] = static_cast<std::int32_t>(spilled_count_);
    entry.count += kSpilled;
    std::memcpy(std::ranges::transform(pieces, &spilled_[spilled_count_], &Piece::id).out,
                word.data(), bytes);
    spilled_count_ += needed;
  }
  Bucket& bucket = BucketOf(key);
  bucket.slots[1] = std::exchange(bucket.slots[0], {key, entry});
}

}  // namespace loadcombine::text
