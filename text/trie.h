// A double-array trie from UTF-8 strings to integers. It can be used in place from a file.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace loadcombine {

// The units have the layout of darts-clone, as SentencePiece's character maps do, so this reads
// those too. docs/internals/file-format.md specifies it.
class Trie {
 public:
  struct Key {
    std::string_view text;  // Must not contain 0xFF, which is the label for NUL.
    std::uint32_t value;    // Below 2^31.
  };

  // Among duplicate keys, the last wins.
  static absl::StatusOr<std::vector<std::uint32_t>> Build(std::vector<Key> keys);

  // Borrows `units`, after checking that all offsets are in range and all values below the limit.
  static absl::StatusOr<Trie> View(std::span<const std::uint32_t> units, std::size_t value_limit);

  // The state after matching a prefix of some key.
  class Node {
   public:
    // Moves to the child for `byte`. Returns false, and stays, if there is none.
    bool Follow(char byte) {
      const std::uint32_t label = LabelOf(byte);
      const std::uint32_t at = children_ ^ label;
      const std::uint32_t unit = units_[at];
      if ((unit & (kIsValue | 0xFF)) != label) return false;
      children_ = at ^ OffsetOf(unit);
      ends_key_ = (unit & kEndsKey) != 0;
      return true;
    }

    bool ends_key() const { return ends_key_; }
    // Requires ends_key(). Gives 0 if a damaged trie has no value there.
    std::uint32_t value() const {
      const std::uint32_t unit = units_[children_];
      return unit & -(unit >> 31) & ~kIsValue;
    }

   private:
    friend class Trie;
    explicit Node(const std::uint32_t* units)
        : units_(units), children_(OffsetOf(units[0])), ends_key_((units[0] & kEndsKey) != 0) {}

    const std::uint32_t* units_;
    std::uint32_t children_;
    bool ends_key_;
  };

  struct Match {
    std::size_t bytes = 0;  // 0 for no match.
    std::uint32_t value = 0;
  };

  // A stricter check, for units that the SentencePiece library will read too.
  bool EveryKeyHasValue() const;

  Node root() const { return Node(units_.data()); }

  static std::optional<Node> Walk(Node node, std::string_view text) {
    for (const char byte : text) {
      if (!node.Follow(byte)) return std::nullopt;
    }
    return node;
  }

  std::optional<std::uint32_t> Find(std::string_view text) const {
    const std::optional<Node> node = Walk(root(), text);
    return node && node->ends_key() ? std::optional(node->value()) : std::nullopt;
  }

  // The longest prefix of `text` that leads from `node` to the end of a key.
  static Match LongestMatch(Node node, std::string_view text) {
    Node best = node;
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < text.size() && node.Follow(text[i]); ++i) {
      best.children_ = node.ends_key_ ? node.children_ : best.children_;
      bytes = node.ends_key_ ? i + 1 : bytes;
    }
    return {bytes, best.value()};
  }

 private:
  class Builder;
  static constexpr std::uint32_t kIsValue = 1U << 31;
  static constexpr std::uint32_t kEndsKey = 1U << 8;
  static constexpr std::uint32_t kOffsetIsInBlocks = 1U << 9;

  static std::uint32_t LabelOf(char byte) {
    return byte == 0 ? 0xFF : static_cast<std::uint8_t>(byte);
  }
  static std::uint32_t OffsetOf(std::uint32_t unit) {
    return (unit >> 10) << ((unit & kOffsetIsInBlocks) >> 6);
  }

  explicit Trie(std::span<const std::uint32_t> units) : units_(units) {}

  std::span<const std::uint32_t> units_;
};

}  // namespace loadcombine
