// What diff prints.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/json_values.h"
#include "cli/report.h"
#include "cli/table.h"
#include "convert/json/json.h"
#include "core/status.h"
#include "frontend/diff_summary.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {
namespace {

using Kind = Difference::Kind;
using Layout = RecordPair::Layout;

std::string DetailOf(const Difference& difference) {
  switch (difference.kind) {
    case Kind::kMissing:
      return "only in the first";
    case Kind::kSurplus:
      return "only in the second";
    case Kind::kLoD:
      return "other offsets or rows";
    case Kind::kValues:
      if (!difference.first.empty())
        return Cat(difference.count, " of ", difference.total, " bytes of ", difference.first);
      return absl::StrFormat(
          "%d of %d, by up to %.3g%s", difference.count, difference.total, difference.largest,
          difference.relative ? absl::StrFormat(", relative %.2g", *difference.relative) : "");
    case Kind::kTokens:
      return Cat(difference.count, " of ", difference.total);
    default:
      return Cat(difference.first, " against ", difference.second);
  }
}

std::string CauseOf(const Difference& difference) {
  if (difference.layout != Layout::kSame) return Cat("; ", NameOf(difference.layout));
  if (difference.found_as) return Cat("; found as ", Printable(*difference.found_as));
  return difference.is_constant ? "; a constant" : "";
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
  if (difference.layout != Layout::kSame) entry.emplace_back("layout", NameOf(difference.layout));
  if (difference.found_as) entry.emplace_back("found_as", difference.found_as);
  if (difference.is_constant) entry.emplace_back("constant", Json::Bool(true));
  return Json::Object(entry);
}

Json EntryOf(const RecordPair& pair) {
  return Json::Object({{"first", std::string_view(pair.first)},
                       {"second", std::string_view(pair.second)},
                       {"by", NameOf(pair.method)},
                       {"layout", NameOf(pair.layout)},
                       {"equal", Json::Bool(pair.is_equal)},
                       {"ambiguous", Json::Bool(pair.is_ambiguous)},
                       {"largest", pair.largest}});
}

template <typename Item>
std::vector<Json> EntriesOf(const std::vector<Item>& items) {
  std::vector<Json> entries;
  for (const Item& item : items) entries.push_back(EntryOf(item));
  return entries;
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

// Empty if the figure is zero for every difference that no layout explains.
template <typename Figure>
std::string WorstLine(const Comparison& comparison, const char* title, Figure figure) {
  const auto measure = [&](const Difference& d) {
    return d.layout == Layout::kSame && d.first.empty() ? figure(d) : 0;
  };
  const Difference& worst = *std::ranges::max_element(comparison.differences, {}, measure);
  if (measure(worst) == 0) return "";
  return absl::StrFormat("%s: %.3g, in %s\n", title, measure(worst), Printable(worst.key));
}

std::string DifferenceTable(const Comparison& comparison) {
  // A pair by content stands for both its missing and its surplus record.
  std::set<std::string_view> renamed;
  for (const RecordPair& pair : comparison.pairing) {
    if (pair.method == RecordPair::Method::kContent) renamed.insert(pair.second);
  }

  Table table({{"what", Align::kLeft}, {"how", Align::kLeft}, {"name", Align::kLeft}});
  bool has_rows = false;
  for (const Difference& difference : comparison.differences) {
    if (difference.kind == Kind::kDtype ||
        (difference.kind == Kind::kSurplus && renamed.contains(difference.key))) {
      continue;
    }
    table.Add({Cat(NameOf(difference.kind)), Cat(DetailOf(difference), CauseOf(difference)),
               Printable(difference.key)});
    has_rows = true;
  }
  return has_rows ? table.Render() : "";
}

std::string PairTable(const Comparison& comparison) {
  Table table({{"paired by", Align::kLeft},
               {"values", Align::kLeft},
               {"first", Align::kLeft},
               {"second", Align::kLeft}});
  for (const RecordPair& pair : comparison.pairing) {
    table.Add({Cat(NameOf(pair.method), pair.is_ambiguous ? ", ambiguous" : ""),
               Cat(pair.is_equal ? "equal" : "differ",
                   pair.layout == Layout::kSame ? "" : Cat(", ", NameOf(pair.layout))),
               Printable(pair.first), Printable(pair.second)});
  }
  return table.Render();
}

}  // namespace

std::string DiffAsText(const frontend::DiffResult& result, bool lists_pairs) {
  const Comparison& comparison = result.comparison;
  std::string text = Cat(result.summary, "\n", lists_pairs ? PairTable(comparison) : "",
                         DifferenceTable(comparison));
  for (const std::string& note : result.notes) text += Cat("note: ", note, "\n");
  if (comparison.differences.empty()) return text;

  return Cat(text, DtypeLines(comparison),
             WorstLine(comparison, "largest", [](const Difference& d) { return d.largest; }),
             WorstLine(comparison, "largest relative",
                       [](const Difference& d) { return d.relative.value_or(0); }),
             Counted(comparison.differences.size(), "difference"), ", with ",
             frontend::DescribePairs(comparison), "\n");
}

std::string DiffAsJson(const frontend::DiffResult& result) {
  const Comparison& comparison = result.comparison;
  return Json::Object(
             {{"verdict", NameOf(comparison.verdict)},
              {"summary", std::string_view(result.summary)},
              {"notes", JsonOfStrings(result.notes)},
              {"pairs", comparison.pairs},
              {"paired_by", std::string_view(comparison.by_position ? "position" : "name")},
              {"differences", EntriesOf(comparison.differences)},
              {"accepted", EntriesOf(comparison.accepted)},
              {"dropped", JsonOfStrings(comparison.dropped)},
              {"pairing", EntriesOf(comparison.pairing)}})
             .text() +
         "\n";
}

}  // namespace loadcombine::cli
