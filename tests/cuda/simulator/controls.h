// What a test can set and see in the simulated driver, while no load is running.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

namespace simulator {

struct Settings {
  int devices = 2;  // SIMULATED_CUDA_DEVICES sets the first value of this,
  std::size_t memory_bytes = std::size_t{16} << 30;  // and SIMULATED_CUDA_BYTES of this.

  // With 0, work runs only when a wait forces it. Any other seed also runs it at random moments,
  // in a random order that the streams allow.
  std::uint64_t seed = 0;

  // These fail: the calls whose number in Counts::calls is in this range, and any call by name.
  std::int64_t first_failing_call = -1;
  std::int64_t last_failing_call = -1;
  std::set<std::string> failing_functions;
};

struct Counts {
  std::int64_t calls = 0;
  std::int64_t failures = 0;
  std::size_t allocations = 0;
  std::size_t peak_device_bytes = 0;

  std::size_t uploads = 0;
  std::size_t pageable_uploads = 0;
  std::size_t uploaded_bytes = 0;
  std::size_t launches = 0;
};

struct Live {
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;
  std::size_t handles = 0;  // Streams, events and modules.
  std::size_t queued = 0;
};

struct Controls {
  Settings settings;
  Counts counts;
  Live live;
};

}  // namespace simulator

// The one export that the real driver lacks.
extern "C" simulator::Controls* simulated_cuda_controls();
