// Chooses the size and the number of requests from how long the earlier ones took.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace loadcombine {

// A request takes a delay, plus its bytes at the rate of one connection. Stores cap that rate, so a
// link is filled by many requests at once. Not thread-safe.
class LinkEstimate {
 public:
  static constexpr std::size_t kMinDepth = 32;
  static constexpr std::size_t kMaxDepth = 64;
  // Requests this small cost a round trip and next to no bytes, so more of them may be in flight.
  static constexpr std::size_t kMaxSmallRequestBytes = 256 << 10;
  static constexpr std::size_t kMaxSmallDepth = 128;
  static constexpr std::size_t kMinRequestBytes = 2 << 20;
  static constexpr std::size_t kMaxRequestBytes = 8 << 20;

  // `in_flight` counts the requests that were under way as this one ended, itself included.
  void AddRequest(std::uint64_t bytes, std::chrono::duration<double> time, std::size_t in_flight);

  // How many requests to keep in flight.
  std::size_t depth() const { return depth_; }

  // A power of two, at which a request spends most of its time on its bytes.
  std::size_t request_bytes() const;

 private:
  // Of a link that is not busy, in seconds and bytes per second. They start as an object store's.
  double delay_ = 0.03;
  double rate_ = 50e6;
  std::size_t depth_ = 48;
};

}  // namespace loadcombine
