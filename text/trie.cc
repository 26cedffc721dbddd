#include "text/trie.h"

#include <algorithm>
#include <bit>

#include "core/status.h"

namespace loadcombine {

// Builds the double array: each node gets a base such that base ^ label is free for every child.
// Nodes are placed depth first, so that the units of one key tend to share cache lines.
class Trie::Builder {
 public:
  static constexpr std::uint32_t kBlock = 256;

  // `keys` are sorted and unique.
  absl::StatusOr<std::vector<std::uint32_t>> Build(std::span<const Key> keys) && {
    AddBlock();
    Occupy(0);
    std::vector<Branch> stack = {{keys, 0, 0}};
    std::vector<Branch> children;
    while (!stack.empty()) {
      if (units_.size() >= kMaxUnits) return OverLimit("too many tokens to index");
      const Branch branch = stack.back();
      stack.pop_back();
      Place(branch, children);
      stack.insert(stack.end(), children.rbegin(), children.rend());
    }
    return std::move(units_);
  }

 private:
  static constexpr std::uint32_t kNearOffsets = 1U << 21;
  static constexpr std::uint32_t kMaxUnits = (1U << 29) - kBlock;
  // Only this many trailing units are searched for free ones. Few are free before them.
  static constexpr std::uint32_t kWindow = 4 * kBlock;

  // The keys that share their first `depth` bytes, and the unit that this prefix leads to.
  struct Branch {
    std::span<const Key> keys;
    std::size_t depth;
    std::uint32_t unit;
  };

  void Place(Branch branch, std::vector<Branch>& children) {
    // Group the keys by their next byte. Label 0 holds the value of a key that ends here.
    auto [keys, depth, unit] = branch;
    const bool ends_key = !keys.empty() && keys[0].text.size() == depth;
    labels_.assign(ends_key ? 1 : 0, 0);
    children.clear();
    for (std::size_t i = labels_.size(), end = i; i < keys.size(); i = end) {
      while (end < keys.size() && keys[end].text[depth] == keys[i].text[depth]) ++end;
      labels_.push_back(LabelOf(keys[i].text[depth]));
      children.push_back({keys.subspan(i, end - i), depth + 1, labels_.back()});
    }
    if (labels_.empty()) labels_.push_back(0);

    const std::uint32_t base = FindBase(unit), offset = unit ^ base;
    is_base_[base] = true;
    for (const std::uint32_t label : labels_) {
      Occupy(base ^ label);
      units_[base ^ label] = label;
    }
    units_[unit] |= offset < kNearOffsets ? offset << 10 : offset << 2 | kOffsetIsInBlocks;
    if (ends_key) {
      units_[unit] |= kEndsKey;
      units_[base] = kIsValue | keys[0].value;
    }
    for (Branch& child : children) child.unit ^= base;
  }

  // A unit holds its label and not its parent, so no two nodes may share a base.
  std::uint32_t FindBase(std::uint32_t parent) {
    const auto size = static_cast<std::uint32_t>(units_.size());
    for (std::uint32_t word = (size - std::min(size, kWindow)) / 64; word < free_.size(); ++word) {
      for (std::uint64_t bits = free_[word]; bits != 0; bits &= bits - 1) {
        const std::uint32_t base = (word * 64 + std::countr_zero(bits)) ^ labels_[0];
        const std::uint32_t offset = parent ^ base;
        if (is_base_[base] || (offset >= kNearOffsets && offset % kBlock != 0)) continue;
        if (std::ranges::all_of(labels_, [&](std::uint32_t each) { return IsFree(base ^ each); }))
          return base;
      }
    }
    AddBlock();
    return size | parent % kBlock;
  }

  void AddBlock() {
    units_.resize(units_.size() + kBlock);
    is_base_.resize(units_.size());
    free_.resize(units_.size() / 64, ~std::uint64_t{0});
  }
  bool IsFree(std::uint32_t unit) const { return (free_[unit / 64] >> unit % 64 & 1) != 0; }
  void Occupy(std::uint32_t unit) { free_[unit / 64] &= ~(std::uint64_t{1} << unit % 64); }

  std::vector<std::uint32_t> units_;
  std::vector<std::uint64_t> free_;
  std::vector<bool> is_base_;
  std::vector<std::uint32_t> labels_;
};

absl::StatusOr<std::vector<std::uint32_t>> Trie::Build(std::vector<Key> keys) {
  std::ranges::reverse(keys);
  std::ranges::stable_sort(keys, {}, &Key::text);
  const auto is_same = [](const Key& a, const Key& b) { return a.text == b.text; };
  keys.erase(std::unique(keys.begin(), keys.end(), is_same), keys.end());
  return Builder().Build(keys);
}

absl::StatusOr<Trie> Trie::View(std::span<const std::uint32_t> units, std::size_t value_limit) {
  const auto size = static_cast<std::int32_t>(std::min<std::size_t>(units.size(), INT32_MAX));
  const auto limit = static_cast<std::int32_t>(std::min<std::size_t>(value_limit, INT32_MAX));
  const std::uint32_t forbidden_bits = value_limit == 0 ? kEndsKey : 0;
  std::uint32_t is_bad = size == 0 || size % Builder::kBlock != 0 || units[0] >= kIsValue ? 1 : 0;
  // Branch-free so that it vectorises, because this loop is much of a stored tokenizer's load time.
  for (std::int32_t i = 0; i < size; ++i) {
    const std::uint32_t is_value = -(units[i] >> 31), unit = units[i] & ~is_value;
    const std::uint32_t near = unit >> 10, is_far = -(unit >> 9 & 1);
    const auto children = static_cast<std::int32_t>(i ^ ((near & ~is_far) | (near << 8 & is_far)));
    const auto value = static_cast<std::int32_t>((units[i] & ~kIsValue) | ~is_value);
    is_bad |= (children >= size) | (value >= limit) | (unit & forbidden_bits);
  }
  if (is_bad != 0) return DataLoss("the trie is damaged: it points outside itself");
  return Trie(units);
}

bool Trie::EveryKeyHasValue() const {
  for (std::uint32_t i = 0; i < units_.size(); ++i) {
    const std::uint32_t unit = units_[i];
    if ((unit & (kIsValue | kEndsKey)) == kEndsKey && units_[i ^ OffsetOf(unit)] < kIsValue)
      return false;
  }
  return true;
}

}  // namespace loadcombine
