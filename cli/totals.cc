#include "cli/totals.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <string_view>

#include "cli/summary.h"
#include "cli/table.h"
#include "core/saturating.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"

namespace loadcombine::cli {
namespace {

constexpr std::string_view kNameSeparators = "./";
constexpr std::string_view kDecimalDigits = "0123456789";

// Nothing if the shape is not known. A vocabulary has no parameters.
std::optional<std::uint64_t> ParametersOf(const Record& record) {
  if (record.kind == RecordKind::kVocab) return 0;
  if (!HasKnownShape(record)) return std::nullopt;
  const absl::StatusOr<std::uint64_t> elements = ByteSize(DataType::kUInt8, ElementShapeOf(record));
  return elements.ok() ? std::optional(*elements) : std::nullopt;
}

// A tensor with no stored bytes can claim any shape, so the sums saturate.
void AddToTotal(const Record& record, Total& total) {
  const std::optional<std::uint64_t> parameters = ParametersOf(record),
                                     bytes = StoredSizeOf(record);
  ++total.records;
  total.parameters = SaturatingAdd(total.parameters, parameters.value_or(0));
  total.bytes = SaturatingAdd(total.bytes, bytes.value_or(0));
  if (!parameters || !bytes) ++total.uncounted;
}

void AddByType(const Record& record, TotalByType& total) {
  AddToTotal(record, total.all);
  AddToTotal(record, total.types[std::string(TypeLabelOf(record))]);
}

std::string_view LayerOf(std::string_view name, std::optional<std::size_t> depth) {
  for (std::size_t begin = 0, parts = 1;; ++parts) {
    const std::size_t end = name.find_first_of(kNameSeparators, begin);
    if (end == name.npos) return depth || begin == 0 ? name : name.substr(0, begin - 1);
    const bool is_number = begin < end && name.find_first_not_of(kDecimalDigits, begin) == end;
    if (depth ? parts == *depth : is_number) return name.substr(0, end);
    begin = end + 1;
  }
}

// Pads each number with zeros, so that text order is numeric order.
std::string NaturalSortKey(std::string_view name) {
  constexpr std::size_t kWidth = 10;
  std::string key;
  while (!name.empty()) {
    const std::size_t digits = std::min(name.find_first_not_of(kDecimalDigits), name.size());
    if (digits > 0 && digits < kWidth) key.append(kWidth - digits, '0');
    const std::string_view taken = name.substr(0, std::max<std::size_t>(digits, 1));
    key += taken;
    name.remove_prefix(taken.size());
  }
  return key;
}

std::vector<std::pair<std::string, Total>> LargestTypesFirst(const TotalByType& total) {
  std::vector<std::pair<std::string, Total>> types(total.types.begin(), total.types.end());
  std::ranges::stable_sort(types, std::greater<>(),
                           [](const auto& type) { return type.second.bytes; });
  return types;
}

double ShareOf(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// "109,482,240".
std::string WithThousands(std::uint64_t count) {
  std::string text = Cat(count);
  for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
  return text;
}

Table TableOfTotals(std::vector<Table::Column> labels) {
  labels.insert(labels.begin(), {{"records", Align::kRight},
                                 {"parameters", Align::kRight},
                                 {"share", Align::kRight},
                                 {"size", Align::kRight},
                                 {"share", Align::kRight}});
  return Table(std::move(labels));
}

std::vector<std::string> RowOfTotal(const Total& total, const Total& whole,
                                    std::vector<std::string> labels) {
  const auto percent = [](double share) { return absl::StrFormat("%.1f%%", 100 * share); };
  labels.insert(labels.begin(),
                {Cat(total.records), WithThousands(total.parameters),
                 percent(ShareOf(total.parameters, whole.parameters)), ReadableSize(total.bytes),
                 percent(ShareOf(total.bytes, whole.bytes))});
  return labels;
}

Json::Members MembersOfTotal(const Total& total, const Total& whole) {
  return {{"records", total.records},
          {"parameters", total.parameters},
          {"parameter_share", ShareOf(total.parameters, whole.parameters)},
          {"bytes", total.bytes},
          {"byte_share", ShareOf(total.bytes, whole.bytes)},
          {"uncounted", total.uncounted}};
}

Json::Members MembersByType(const TotalByType& total, const Total& whole) {
  std::vector<Json> types;
  for (const auto& [type, part] : LargestTypesFirst(total)) {
    Json::Members members = MembersOfTotal(part, whole);
    members.emplace(members.begin(), "dtype", std::string_view(type));
    types.push_back(Json::Object(members));
  }
  Json::Members members = MembersOfTotal(total.all, whole);
  members.emplace_back("dtypes", types);
  return members;
}

}  // namespace

ModelTotals TotalsOf(std::span<const Record> records, std::optional<std::size_t> depth) {
  ModelTotals totals;
  std::map<std::pair<std::string, std::string>, TotalByType> layers;  // By sort key and name.
  for (const Record& record : records) {
    AddByType(record, totals.whole);
    if (depth == 0U) continue;
    const std::string layer(LayerOf(record.name.value_or(""), depth));
    AddByType(record, layers[{NaturalSortKey(layer), layer}]);
  }
  for (auto& [key, total] : layers) totals.layers.emplace_back(key.second, std::move(total));
  return totals;
}

std::string TotalsAsText(const ModelTotals& totals) {
  const Total& whole = totals.whole.all;
  Table layers = TableOfTotals({{"type", Align::kLeft}, {"layer", Align::kLeft}});
  for (const auto& [name, total] : totals.layers) {
    const std::string types =
        absl::StrJoin(LargestTypesFirst(total), "+",
                      [](std::string* out, const auto& type) { *out += type.first; });
    layers.Add(RowOfTotal(total.all, whole, {types, name.empty() ? "-" : Printable(name)}));
  }

  Table types = TableOfTotals({{"type", Align::kLeft}});
  for (const auto& [type, total] : LargestTypesFirst(totals.whole))
    types.Add(RowOfTotal(total, whole, {type}));

  return Cat(totals.layers.empty() ? "" : layers.Render() + "\n", types.Render(),
             Counted(whole.records, "record"), ", ", WithThousands(whole.parameters),
             whole.parameters == 1 ? " parameter, " : " parameters, ", ReadableSize(whole.bytes),
             whole.uncounted == 0
                 ? ""
                 : Cat("; the shape or size of ", Counted(whole.uncounted, "tensor"),
                       " is not known, and is not counted"),
             "\n");
}

Json TotalsAsJson(const ModelTotals& totals) {
  std::vector<Json> layers;
  layers.reserve(totals.layers.size());
  for (const auto& [name, total] : totals.layers) {
    Json::Members members = MembersByType(total, totals.whole.all);
    members.emplace(members.begin(), "name",
                    name.empty() ? Json::Null() : Json(std::string_view(name)));
    layers.push_back(Json::Object(members));
  }
  Json::Members members = MembersByType(totals.whole, totals.whole.all);
  members.emplace_back("layers", layers);
  return Json::Object(members);
}

}  // namespace loadcombine::cli
