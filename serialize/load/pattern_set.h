// Matches a name against many patterns at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace loadcombine {

// A pattern matches a key that equals it, or that it matches as a glob. A list may have a pattern
// for every record, so a key's time depends on the patterns that nearly match it, and not on all.
//
// Names are hashed. Globs go into a trie in which each wildcard stands for any text. That is run
// over the key as a nondeterministic automaton, and only the globs that it accepts are tried.
class PatternSet {
 public:
  // Borrows `text`.
  void Add(const std::string& text);

  // The position of the first pattern that matches. All that match are marked.
  std::optional<std::size_t> Match(const std::string& key);

  // The first that is not marked, or null.
  const std::string* AnyUnmatched() const;

 private:
  static constexpr int kAnyText = -1;

  // The root is node 0, so 0 as a link means none.
  struct Node {
    int symbol = 0;  // A byte, or kAnyText.
    std::size_t first_child = 0;
    std::size_t next_sibling = 0;
    std::size_t wildcard_child = 0;
    std::uint64_t last_key = 0;  // For a wildcard, the number of the last key that reached it.
    std::vector<std::size_t> patterns;
  };

  std::size_t ChildOf(std::size_t node, int symbol) const;
  std::size_t AddChild(std::size_t node, int symbol);
  void Enter(std::size_t node);
  void Run(std::string_view key);

  std::vector<const std::string*> texts_;
  std::vector<bool> has_matched_;
  std::unordered_multimap<std::string_view, std::size_t> by_text_;

  std::vector<Node> nodes_;  // Empty if there is no glob.
  std::uint64_t keys_ = 0;
  std::vector<std::size_t> active_;
  std::vector<std::size_t> previous_;
};

}  // namespace loadcombine
