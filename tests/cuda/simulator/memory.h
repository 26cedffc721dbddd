// The memory that a simulated driver knows of. Not thread-safe.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

namespace simulator {

// For misuse that a real driver might let pass, or punish only now and then.
inline void Require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "simulated CUDA: broken rule: %s\n", rule);
  std::abort();
}

struct Region {
  // As float16 and as float32, this is a NaN.
  void Poison() const { std::memset(bytes, 0xff, size); }

  std::byte* bytes;
  std::size_t size;
  int device = 0;
  int users = 0;  // Queued jobs that touch it.
};

class Regions {
 public:
  // Null unless one region holds all of the range.
  std::pair<const std::uintptr_t, Region>* Find(std::uintptr_t address, std::size_t size) {
    auto after = regions_.upper_bound(address);
    if (after == regions_.begin()) return nullptr;
    auto& found = *--after;
    return address - found.first + size <= found.second.size ? &found : nullptr;
  }

  void Add(std::uintptr_t address, const Region& region) {
    Require(Find(address, 1) == nullptr, "memory is pinned only once");
    regions_.emplace(address, region);
  }

  Region Remove(std::uintptr_t address) {
    const auto node = regions_.extract(address);
    Require(!node.empty(), "only live memory is released");
    Require(node.mapped().users == 0, "memory is not released while queued work uses it");
    node.mapped().Poison();
    return node.mapped();
  }

 private:
  std::map<std::uintptr_t, Region> regions_;
};

}  // namespace simulator
