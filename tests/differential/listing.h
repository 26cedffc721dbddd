// A plain-text list of tensors and vocabularies, through which Python talks to both our kernels and
// Paddle's. C++17, since it is also compiled against Paddle. One item a line:
//
//   d DTYPE_CODE  RANK DIM...  LEVELS (COUNT OFFSET...)...  BYTES BYTE...
//   v TOKENS (LENGTH CODE_POINT... ID)...
#pragma once

#include <cstdint>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

namespace listing {

struct Item {
  char kind = 'd';
  int dtype = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::vector<std::uint64_t>> lod;
  std::vector<std::uint8_t> payload;
  std::vector<std::pair<std::wstring, std::int32_t>> tokens;
};

template <typename List>
void ReadList(std::istream& in, List& list) {
  std::size_t size = 0;
  in >> size;
  list.resize(size);
  for (auto& item : list) {
    std::int64_t number = 0;
    in >> number;
    item = static_cast<typename List::value_type>(number);
  }
}

template <typename List>
void WriteList(std::ostream& out, const List& list) {
  out << ' ' << list.size();
  for (const auto item : list) out << ' ' << static_cast<std::int64_t>(item);
}

inline std::vector<Item> Read(const std::string& path) {
  std::ifstream in(path);
  std::vector<Item> items;
  for (Item item; in >> item.kind; items.push_back(std::exchange(item, {}))) {
    std::size_t count = 0;
    if (item.kind == 'v') {
      in >> count;
      item.tokens.resize(count);
      for (auto& [token, id] : item.tokens) {
        ReadList(in, token);
        in >> id;
      }
      continue;
    }
    in >> item.dtype;
    ReadList(in, item.shape);
    in >> count;
    item.lod.resize(count);
    for (auto& level : item.lod) ReadList(in, level);
    ReadList(in, item.payload);
  }
  return items;
}

inline void Write(const std::vector<Item>& items, const std::string& path) {
  std::ofstream out(path);
  for (const Item& item : items) {
    if (item.kind == 'v') {
      out << "v " << item.tokens.size();
      for (const auto& [token, id] : item.tokens) {
        WriteList(out, token);
        out << ' ' << id;
      }
    } else {
      out << "d " << item.dtype;
      WriteList(out, item.shape);
      out << ' ' << item.lod.size();
      for (const auto& level : item.lod) WriteList(out, level);
      WriteList(out, item.payload);
    }
    out << '\n';
  }
}

// Both sides take the same request, as words. The flags are "0" or "1".
//
//   load FILE LISTING FP16 MEMORY KINDS     KINDS has a 'd' or 'v' for each output
//   save FILE LISTING FP16 MEMORY
struct Request {
  explicit Request(const char* const* words)
      : is_load(std::string(words[0]) == "load"),
        file(words[1]),
        listing(words[2]),
        fp16(words[3][0] == '1'),
        memory(words[4][0] == '1'),
        kinds(is_load ? words[5] : "") {}

  // The kernels' `file_path` argument for a load.
  std::string PathOrBytes() const {
    if (!memory) return file;
    std::ifstream in(file, std::ios::binary);
    return {std::istreambuf_iterator<char>(in), {}};
  }
  bool OnlyOf(char kind) const { return kinds.find_first_not_of(kind) == std::string::npos; }

  bool is_load;
  std::string file;
  std::string listing;
  bool fp16;
  bool memory;
  std::string kinds;
};

}  // namespace listing
