// What diff prints.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>

#include "cli/report.h"
#include "cli/table.h"
#include "convert/json/json.h"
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
      return absl::StrFormat(
          "%d of %d, by up to %.3g%s", difference.count, difference.total, difference.largest,
          difference.relative ? absl::StrFormat(", relative %.2g", *difference.relative) : "");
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
  if (difference.relative) entry.emplace_back("relative", *difference.relative);
  return Json::Object(entry);
}

// A cast changes every tensor's dtype, so each such change is counted instead of listed.
std::string DtypeLines(const Comparison& comparison) {
  std::map<std::string, std::size_t> counts;
  for (const Difference& difference : comparison.differences) {
    if (difference.kind == Kind::kDtype) ++counts[DetailOf(difference)];
  }
  std::string lines;
  for (const auto& [change, count] : counts)
    lines += Cat("dtype: ", change, " in ", Counted(count, "tensor"), "\n");
  return lines;
}

// Empty if the measure is zero for every difference.
template <typename Measure>
std::string WorstLine(const Comparison& comparison, const char* title, Measure measure) {
  const Difference& worst = *std::ranges::max_element(comparison.differences, {}, measure);
  if (measure(worst) == 0) return "";
  return absl::StrFormat("%s: %.3g, in %s\n", title, measure(worst), Printable(worst.key));
}

}  // namespace

std::string ComparisonAsText(const Comparison& comparison) {
  const std::string pairs = Cat(Counted(comparison.pairs, "record"), " paired by ",
                                comparison.by_position ? "position" : "name");
  if (comparison.differences.empty()) return Cat("The same: ", pairs, "\n");
  Table table({{"what", Align::kLeft}, {"how", Align::kLeft}, {"name", Align::kLeft}});
  bool has_rows = false;
  for (const Difference& difference : comparison.differences) {
    if (difference.kind == Kind::kDtype) continue;
    table.Add({Cat(NameOf(difference.kind)), DetailOf(difference), Printable(difference.key)});
    has_rows = true;
  }
  return Cat(has_rows ? table.Render() : "", DtypeLines(comparison),
             WorstLine(comparison, "largest", [](const Difference& d) { return d.largest; }),
             WorstLine(comparison, "largest relative",
                       [](const Difference& d) { return d.relative.value_or(0); }),
             Counted(comparison.differences.size(), "difference"), ", with ", pairs, "\n");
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
