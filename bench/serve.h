// The C++ end of the protocol that bench/compare/worker.py describes. Builds as C++17 too.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace loadcombine::bench {

// A load is complete only once every page has been faulted in.
inline void TouchPages(const void* data, std::size_t bytes) {
  constexpr std::size_t kPageBytes = 4096;
  for (std::size_t at = 0; at < bytes; at += kPageBytes) {
    [[maybe_unused]] const char byte = static_cast<const volatile char*>(data)[at];
  }
}

// A result's digest is the sum of these over its tensors, tokens or files.
inline std::uint64_t HashOf(const void* data, std::size_t bytes) {
  return XXH3_64bits(data, bytes);
}

inline std::string BytesOf(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary)
      .read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

inline std::uint64_t HashOfFile(const std::filesystem::path& path) {
  const std::string bytes = BytesOf(path);
  return HashOf(bytes.data(), bytes.size());
}

// `work` is timed, and `digest` takes what it returned. Both throw if they fail.
template <typename Work, typename Digest>
void Serve(Work work, Digest digest) {
  std::cout << "ready" << std::endl;
  std::vector<decltype(work())> results;  // The last one, or none.
  results.reserve(1);
  for (std::string request; std::getline(std::cin, request);) {
    if (request == "check" && !results.empty()) {
      std::cout << digest(results[0]) << std::endl;
      continue;
    }

    results.clear();
    const auto start = std::chrono::steady_clock::now();
    results.push_back(work());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << elapsed.count() << std::endl;
  }
}

// For work that gives no tensors.
template <typename Work>
void Serve(Work work) {
  Serve(work, [](const auto&) { return "none"; });
}

}  // namespace loadcombine::bench
