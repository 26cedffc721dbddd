// Notices that another thread has called fork().
#pragma once

#include <cstdint>

namespace loadcombine {

class ForkWatch {
 public:
  ForkWatch();

  // True if a fork may have been under way at any time since this was made.
  bool SawOne() const;

 private:
  std::uint64_t forks_ended_;
};

}  // namespace loadcombine
