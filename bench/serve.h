// The C++ end of the protocol that bench/compare/worker.py describes. Builds as C++17 too.
#pragma once

#include <chrono>
#include <cstddef>
#include <iostream>
#include <string>

namespace loadcombine::bench {

// A load has done its work only once every page is in reach.
inline void TouchPages(const void* data, std::size_t bytes) {
  constexpr std::size_t kPageBytes = 4096;
  for (std::size_t at = 0; at < bytes; at += kPageBytes) {
    [[maybe_unused]] const char byte = static_cast<const volatile char*>(data)[at];
  }
}

// `work` throws if it fails. What it returns is freed after the clock is read.
template <typename Work>
void Serve(Work work) {
  std::cout << "ready" << std::endl;
  for (std::string request; std::getline(std::cin, request);) {
    std::chrono::duration<double> elapsed{};
    {
      const auto start = std::chrono::steady_clock::now();
      [[maybe_unused]] const auto result = work();
      elapsed = std::chrono::steady_clock::now() - start;
    }
    std::cout << elapsed.count() << std::endl;
  }
}

}  // namespace loadcombine::bench
