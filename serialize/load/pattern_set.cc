#include "serialize/load/pattern_set.h"

#include <algorithm>

#include "core/platform/platform.h"

namespace loadcombine {
namespace {

// The length of the wildcard that `glob` starts with. A bracket that is not closed, or that holds a
// class such as [:digit:], takes all the rest, which only lets more keys through to MatchesGlob.
std::size_t WildcardLength(std::string_view glob) {
  if (!glob.starts_with('[')) return 1;
  const std::size_t first_member = glob.starts_with("[!") || glob.starts_with("[^") ? 2 : 1;
  const std::size_t close = glob.find(']', first_member + 1);
  return close < glob.find('[', 1) ? close + 1 : glob.size();
}

}  // namespace

void PatternSet::Add(const std::string& text) {
  constexpr std::string_view kWildcards = "*?[";
  const std::size_t position = texts_.size();
  by_text_.emplace(text, position);
  texts_.push_back(&text);
  has_matched_.push_back(false);
  if (text.find_first_of(kWildcards) == std::string::npos) return;

  if (nodes_.empty()) nodes_.emplace_back();
  std::size_t node = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (kWildcards.find(rest[0]) == std::string_view::npos) {
      node = AddChild(node, static_cast<unsigned char>(rest[0]));
      rest.remove_prefix(1);
    } else {
      if (nodes_[node].symbol != kAnyText) node = AddChild(node, kAnyText);
      rest.remove_prefix(WildcardLength(rest));
    }
  }
  nodes_[node].patterns.push_back(position);
}

std::size_t PatternSet::ChildOf(std::size_t node, int symbol) const {
  if (symbol == kAnyText) return nodes_[node].wildcard_child;
  std::size_t child = nodes_[node].first_child;
  while (child != 0 && nodes_[child].symbol != symbol) child = nodes_[child].next_sibling;
  return child;
}

std::size_t PatternSet::AddChild(std::size_t node, int symbol) {
  if (const std::size_t child = ChildOf(node, symbol)) return child;
  const std::size_t child = nodes_.size();
  nodes_.push_back({.symbol = symbol});
  std::size_t& link = symbol == kAnyText ? nodes_[node].wildcard_child : nodes_[node].first_child;
  nodes_[child].next_sibling = link;
  link = child;
  return child;
}

// A wildcard may match nothing, so it is entered with its parent. It then stays active.
void PatternSet::Enter(std::size_t node) {
  active_.push_back(node);
  const std::size_t wildcard = nodes_[node].wildcard_child;
  if (wildcard == 0 || nodes_[wildcard].last_key == keys_) return;
  nodes_[wildcard].last_key = keys_;
  active_.push_back(wildcard);
}

// Leaves in `active_` the nodes that accept all of `key`.
void PatternSet::Run(std::string_view key) {
  ++keys_;
  active_.clear();
  if (!nodes_.empty()) Enter(0);
  for (std::size_t i = 0; i < key.size() && !active_.empty(); ++i) {
    previous_.swap(active_);
    active_.clear();
    for (const std::size_t node : previous_) {
      if (nodes_[node].symbol == kAnyText) active_.push_back(node);
      if (const std::size_t child = ChildOf(node, static_cast<unsigned char>(key[i]))) Enter(child);
    }
  }
}

std::optional<std::size_t> PatternSet::Match(const std::string& key) {
  std::size_t first = texts_.size();
  const auto mark = [&](std::size_t position) {
    has_matched_[position] = true;
    first = std::min(first, position);
  };
  for (auto [same, end] = by_text_.equal_range(key); same != end; ++same) mark(same->second);

  Run(key);
  for (const std::size_t node : active_) {
    for (const std::size_t position : nodes_[node].patterns) {
      const bool can_matter = position < first || !has_matched_[position];
      if (can_matter && MatchesGlob(*texts_[position], key)) mark(position);
    }
  }
  return first < texts_.size() ? std::optional(first) : std::nullopt;
}

const std::string* PatternSet::AnyUnmatched() const {
  const auto found = std::find(has_matched_.begin(), has_matched_.end(), false);
  return found == has_matched_.end() ? nullptr : texts_[found - has_matched_.begin()];
}

}  // namespace loadcombine
