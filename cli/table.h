// Sizes and tables for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace loadcombine::cli {

// Three significant digits in decimal units: "512 B", "2.36 MB".
std::string ReadableSize(std::uint64_t bytes);

enum class Align : std::uint8_t { kLeft, kRight };

// Cells must be safe to print. The last column is not padded.
class Table {
 public:
  struct Column {
    std::string title;
    Align align;
  };

  explicit Table(std::vector<Column> columns);
  void Add(std::vector<std::string> cells);
  std::string Render() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace loadcombine::cli
