#include "cli/table.h"

#include <absl/strings/str_format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "vocab/utf8.h"

namespace loadcombine::cli {
namespace {

// The display width: a Han character takes two columns, and a combining mark none.
std::size_t ColumnsOf(std::string_view text) {
  std::size_t columns = 0;
  const std::string valid = WithValidUtf8(text);
  for (std::size_t at = 0; at < valid.size();) {
    const auto [point, bytes] = CharacterAt(valid, at);
    columns += point < 0x80 ? 1 : utf8proc_charwidth(static_cast<utf8proc_int32_t>(point));
    at += bytes;
  }
  return columns;
}

}  // namespace

std::string ReadableSize(std::uint64_t bytes) {
  static constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 999.5; ++unit) value /= 1000;
  const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return absl::StrFormat("%.*f %s", decimals, value, kUnits[unit]);
}

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), widths_(columns_.size()) {
  std::vector<std::string> titles;
  for (const Column& column : columns_) titles.push_back(column.title);
  Add(std::move(titles));
}

void Table::Add(std::vector<std::string> cells) {
  for (std::size_t i = 0; i < cells.size(); ++i)
    widths_[i] = std::max(widths_[i], ColumnsOf(cells[i]));
  rows_.push_back(std::move(cells));
}

std::string Table::Render() const {
  std::string text;
  for (const std::vector<std::string>& cells : rows_) {
    for (std::size_t i = 0; i + 1 < cells.size(); ++i) {
      const std::string padding(widths_[i] - ColumnsOf(cells[i]), ' ');
      text += columns_[i].align == Align::kLeft ? cells[i] + padding : padding + cells[i];
      text += "  ";
    }
    text += cells.back() + "\n";
  }
  return text;
}

}  // namespace loadcombine::cli
