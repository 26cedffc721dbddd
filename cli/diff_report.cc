#include "cli/diff_report.h"

#include <absl/strings/str_format.h>

#include "cli/table.h"
#include "convert/json.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {
namespace {

using Kind = Difference::Kind;

std::string DetailOf(const Difference& difference) {
  switch (difference.kind) {
    case Kind::kMissing:
      return "only in the first";
    case Kind::kSurplus:
      return "only in the second";
    case Kind::kLoD:
      return "other offsets or rows";
    case Kind::kValues:
      return absl::StrFormat("%d of %d, by up to %.3g", difference.count, difference.total,
                             difference.largest);
    case Kind::kTokens:
      return Cat(difference.count, " of ", difference.total);
    default:
      return Cat(difference.first, " against ", difference.second);
  }
}

Json EntryOf(const Difference& difference) {
  Json::Members entry = {{"name", std::string_view(difference.key)},
                         {"kind", NameOf(difference.kind)}};
  if (!difference.first.empty()) {
    entry.emplace_back("first", std::string_view(difference.first));
    entry.emplace_back("second", std::string_view(difference.second));
  }
  if (difference.count > 0) {
    entry.emplace_back("count", difference.count);
    entry.emplace_back("total", difference.total);
  }
  if (difference.kind == Kind::kValues) entry.emplace_back("largest", difference.largest);
  return Json::Object(entry);
}

}  // namespace

std::string ComparisonAsText(const Comparison& comparison) {
  const std::string pairs = Cat(Counted(comparison.pairs, "record"), " paired by ",
                                comparison.by_position ? "position" : "name");
  if (comparison.differences.empty()) return Cat("The same: ", pairs, "\n");
  Table table({{"what", Align::kLeft}, {"how", Align::kLeft}, {"name", Align::kLeft}});
  const Difference* largest = nullptr;
  for (const Difference& difference : comparison.differences) {
    table.Add({Cat(NameOf(difference.kind)), DetailOf(difference), Printable(difference.key)});
    if (difference.largest > (largest != nullptr ? largest->largest : 0)) largest = &difference;
  }
  return Cat(table.Render(), Counted(comparison.differences.size(), "difference"), ", with ", pairs,
             largest == nullptr ? ""
                                : absl::StrFormat("; the largest is %.3g, in %s", largest->largest,
                                                  Printable(largest->key)),
             "\n");
}

std::string ComparisonAsJson(const Comparison& comparison) {
  std::vector<Json> entries;
  for (const Difference& difference : comparison.differences)
    entries.push_back(EntryOf(difference));
  return Json::Object(
             {{"pairs", comparison.pairs},
              {"paired_by", std::string_view(comparison.by_position ? "position" : "name")},
              {"differences", entries}})
             .text() +
         "\n";
}

}  // namespace loadcombine::cli
