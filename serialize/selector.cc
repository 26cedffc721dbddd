#include "serialize/selector.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

absl::StatusOr<Record> ShardOf(Record record, int axis, const Sharding& sharding) {
  const auto rank = static_cast<int>(record.shape.size());
  if (record.kind != RecordKind::kDense || axis < -rank || axis >= rank) {
    return absl::OutOfRangeError(Cat(Describe(record), ": ",
                                     record.kind == RecordKind::kDense
                                         ? Cat("shape ", ToString(record.shape))
                                         : Cat("a ", NameOf(record.kind)),
                                     " has no axis ", axis, " to shard along"));
  }
  if (sharding.ranks == 1) return record;
  std::vector<Range> ranges;
  for (const std::int64_t size : record.shape) ranges.push_back({0, size});
  Range& cut = ranges[axis < 0 ? axis + rank : axis];
  const auto start_of = [&, size = cut.end](std::int64_t share) {
    return share * (size / sharding.ranks) + std::min(share, size % sharding.ranks);
  };
  cut = {start_of(sharding.rank), start_of(sharding.rank + 1)};
  return Slice(std::move(record), ranges);
}

}  // namespace

bool Selector::Pattern::Matches(const std::string& key) {
  const bool matches = key == text || (!is_literal && key.find('\0') == std::string::npos &&
                                       fnmatch(text.c_str(), key.c_str(), FNM_NOESCAPE) == 0);
  has_matched |= matches;
  return matches;
}

Selector::Selector(const Selection& selection) : selection_(selection) {
  const auto pattern = [](const std::string& text) {
    return Pattern{text, text.find_first_of("*?[") == std::string::npos};
  };
  if (selection.only) {
    for (const std::string& text : *selection.only) only_.push_back(pattern(text));
  }
  for (const ShardRule& rule : selection.sharding.rules) rules_.push_back(pattern(rule.pattern));
}

absl::StatusOr<Selector> Selector::For(const Selection& selection) {
  const Sharding& sharding = selection.sharding;
  if (sharding.rank >= 0 && sharding.rank < sharding.ranks) return Selector(selection);
  return InvalidArgument("there is no rank ", sharding.rank, " among ", sharding.ranks,
                         ", counted from 0");
}

absl::StatusOr<std::optional<Record>> Selector::Apply(Record record) {
  if (!first_) first_ = record;
  const std::string key = KeyOf(record);
  bool is_chosen = !selection_.only;
  for (Pattern& pattern : only_) is_chosen |= pattern.Matches(key);
  const ShardRule* rule = nullptr;
  for (std::size_t i = rules_.size(); i-- > 0;) {
    if (rules_[i].Matches(key)) rule = &selection_.sharding.rules[i];
  }
  if (!is_chosen) return std::nullopt;
  if (rule != nullptr && rule->axis) {
    LC_ASSIGN_OR_RETURN(record, ShardOf(std::move(record), *rule->axis, selection_.sharding));
  }
  return record;
}

absl::Status Selector::CheckEveryPatternMatched() const {
  for (const std::vector<Pattern>* patterns : {&only_, &rules_}) {
    for (const Pattern& pattern : *patterns) {
      if (pattern.has_matched) continue;
      const std::string problem = Cat("no record matches \"", Printable(pattern.text), "\"");
      if (!first_) return absl::NotFoundError(problem);
      return absl::NotFoundError(Cat(first_->source->name(), ": ", problem, "; the first is \"",
                                     Printable(KeyOf(*first_)), "\""));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Record>> Select(std::vector<Record> records,
                                           const Selection& selection) {
  LC_ASSIGN_OR_RETURN(Selector selector, Selector::For(selection));
  if (!selection.only && selection.sharding.rules.empty()) return records;
  std::vector<Record> chosen;
  for (Record& record : records) {
    LC_ASSIGN_OR_RETURN(std::optional<Record> part, selector.Apply(std::move(record)));
    if (part) chosen.push_back(*std::move(part));
  }
  LC_RETURN_IF_ERROR(selector.CheckEveryPatternMatched());
  return chosen;
}

}  // namespace loadcombine
