// Loads a model three times in one process, and prints where the time of each load went.
//
//   time_load MODEL
#include <loadcombine/loadcombine.h>

#include <chrono>
#include <iostream>

double Milliseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

int main(int, char** argv) {
  for (int run = 1; run <= 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    const auto loaded = loadcombine::Load(argv[1], {.mode = loadcombine::LoadMode::kCopy});
    const auto elapsed = std::chrono::steady_clock::now() - start;
    if (!loaded.ok()) {
      std::cerr << loaded.status().message() << '\n';
      return 1;
    }

    const loadcombine::LoadReport& report = loaded->report;
    std::cout << "load " << run << ": " << Milliseconds(elapsed) << " ms; headers "
              << Milliseconds(report.index_time) << " ms, data " << Milliseconds(report.move_time)
              << " ms, threads " << loaded->threads << '\n';
  }
}
