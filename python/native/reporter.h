// Passes progress on to Python, and lets Ctrl-C end the work.
#pragma once

#include <chrono>

#include "python/native/bindings.h"

namespace loadcombine::python {

// Taking the GIL can mean waiting for another thread, so Python is visited only now and then.
class Reporter {
 public:
  explicit Reporter(nb::handle callback) : callback_(callback) {}

  bool operator()(const Progress& progress) {
    constexpr std::chrono::milliseconds kInterval{50};
    const auto now = std::chrono::steady_clock::now();
    if (now - last_visit_ < kInterval) return true;
    last_visit_ = now;
    return CallPython([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!callback_.is_none()) callback_(progress.done, progress.total);
    });
  }

 private:
  nb::handle callback_;
  std::chrono::steady_clock::time_point last_visit_ = std::chrono::steady_clock::now();
};

}  // namespace loadcombine::python
