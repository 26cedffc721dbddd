#include "convert/transform/rename/pattern.h"

#include <algorithm>

namespace loadcombine {
namespace {

NamePattern::Parts PartsOf(std::string_view name) {
  NamePattern::Parts parts;
  for (std::size_t dot = name.find('.'); dot != name.npos; dot = name.find('.')) {
    parts.push_back(name.substr(0, dot));
    name.remove_prefix(dot + 1);
  }
  parts.push_back(name);
  return parts;
}

// Glob matching with backtracking. For each element of `pattern`, and for its end, the position in
// `items` where it starts. Serves both the parts of a name and the characters of a part. Only the
// last wildcard ever needs to grow.
template <typename Pattern, typename Items, typename Wildcard, typename Fits>
std::optional<std::vector<std::size_t>> Align(const Pattern& pattern, const Items& items,
                                              Wildcard wildcard, Fits fits) {
  std::vector<std::size_t> starts(pattern.size() + 1);
  std::size_t after_wildcard = 0;
  for (std::size_t at = 0; at < pattern.size() || starts[at] < items.size();) {
    const std::size_t item = starts[at];
    if (at < pattern.size() && pattern[at] == wildcard) {
      after_wildcard = ++at;
      starts[at] = item;
    } else if (at < pattern.size() && item < items.size() && fits(pattern[at], items[item])) {
      starts[++at] = item + 1;
    } else if (after_wildcard > 0 && starts[after_wildcard] < items.size()) {
      at = after_wildcard;
      ++starts[at];
    } else {
      return std::nullopt;
    }
  }
  return starts;
}

bool MatchPart(std::string_view pattern, std::string_view part,
               std::vector<std::string_view>* texts) {
  if (pattern.find('*') == pattern.npos) return pattern == part;
  const auto starts = Align(pattern, part, '*', std::equal_to());
  if (!starts) return false;
  for (std::size_t i = 0; texts != nullptr && i < pattern.size(); ++i) {
    if (pattern[i] == '*')
      texts->push_back(part.substr((*starts)[i], (*starts)[i + 1] - (*starts)[i]));
  }
  return true;
}

}  // namespace

NamePattern::NamePattern(std::string_view text) {
  for (const std::string_view part : PartsOf(text)) {
    parts_.emplace_back(part);
    if (part == "**") {
      ++double_stars_;
    } else {
      stars_ += std::count(part.begin(), part.end(), '*');
    }
  }
}

bool NamePattern::is_well_formed() const {
  return std::all_of(parts_.begin(), parts_.end(), [](const std::string& part) {
    return part == "**" || part.find("**") == part.npos;
  });
}

bool NamePattern::CanBeFilledFrom(const NamePattern& other) const {
  return stars_ <= other.stars_ && double_stars_ <= other.double_stars_;
}

std::optional<NamePattern::Captures> NamePattern::Match(std::string_view name) const {
  const Parts parts = PartsOf(name);
  const auto starts =
      Align(parts_, parts, "**", [](std::string_view pattern, std::string_view part) {
        return MatchPart(pattern, part, nullptr);
      });
  if (!starts) return std::nullopt;
  Captures captures;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (parts_[i] == "**") {
      captures.part_lists.emplace_back(parts.data() + (*starts)[i],
                                       parts.data() + (*starts)[i + 1]);
    } else {
      MatchPart(parts_[i], parts[(*starts)[i]], &captures.texts);
    }
  }
  return captures;
}

std::string NamePattern::Fill(const Captures& captures) const {
  std::string name;
  auto text = captures.texts.begin();
  auto part_list = captures.part_lists.begin();
  for (const std::string& part : parts_) {
    if (part == "**") {
      for (const std::string_view captured : *part_list++) name.append(captured) += '.';
      continue;
    }
    for (const char& c : part) name += c == '*' ? *text++ : std::string_view(&c, 1);
    name += '.';
  }
  if (!name.empty()) name.pop_back();
  return name;
}

}  // namespace loadcombine
