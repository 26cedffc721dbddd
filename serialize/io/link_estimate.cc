#include "serialize/io/link_estimate.h"

#include <algorithm>
#include <bit>

namespace loadcombine {

void LinkEstimate::AddRequest(std::uint64_t bytes, std::chrono::duration<double> time,
                              std::size_t in_flight) {
  const double seconds = std::max(time.count(), 1e-6);
  const auto size = static_cast<double>(bytes);

  // As in TCP Vegas: the depth grows while requests are as fast as on an idle link, and shrinks
  // once they queue. One step for each request doubles it in a round trip.
  if (in_flight >= depth_ - depth_ / 4) {
    const double efficiency = (delay_ + size / rate_) / seconds;
    if (efficiency > 0.75) depth_ = std::min(depth_ + 1, kMaxDepth);
    if (efficiency < 0.4) depth_ = std::max(depth_ - 1, kMinDepth);
  }

  // Good news counts at once. Bad news may only show our own queue, or a request that was retried.
  const double weight_of_worse = in_flight <= kMinDepth / 2 ? 1.0 / 16 : 0;
  if (size / rate_ < delay_ / 4 || seconds < delay_) {
    delay_ += (seconds - delay_) * (seconds < delay_ ? 0.5 : weight_of_worse);
  }
  if (bytes >= kMinRequestBytes / 2) {
    const double rate = size / std::max(seconds - delay_, seconds / 8);
    rate_ += (rate - rate_) * (rate > rate_ ? 0.25 : weight_of_worse);
  }
}

std::size_t LinkEstimate::request_bytes() const {
  constexpr double kDelaysPerRequest = 5;
  const double bytes =
      std::clamp<double>(kDelaysPerRequest * delay_ * rate_, kMinRequestBytes, kMaxRequestBytes);
  return std::bit_floor(static_cast<std::size_t>(bytes));
}

}  // namespace loadcombine
