// A lock for what a forked child may go on using, such as the caches of an open model.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

namespace loadcombine {

// A std::mutex that another thread holds during a fork stays locked in the child for good. This one
// is taken over, as a robust mutex is from a dead owner. What it guards may be half changed by
// then, so each of the `guarded` objects is first value-initialised anew, and its old content
// leaks.
//
// A waiting thread polls for an interruption, which then ends the work of a worker that holds the
// lock. It may be a global, and has no destructor to run at exit.
class ForkSafeMutex {
 public:
  constexpr ForkSafeMutex() = default;
  template <typename... Objects>
  constexpr explicit ForkSafeMutex(Objects*... guarded)
      : guarded_{Guarded{guarded, &Reset<Objects>}...} {}

  void lock();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  struct Guarded {
    void* object;
    void (*reset)(void*);
  };

  template <typename Object>
  static void Reset(void* object) {
    std::construct_at(static_cast<Object*>(object));
  }

  std::atomic<std::uint64_t> holder_ = 0;  // The fork generation of its process, or 0.
  std::array<Guarded, 4> guarded_{};
};

}  // namespace loadcombine
