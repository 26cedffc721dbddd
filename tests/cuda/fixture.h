// What the CUDA tests share. They run on whichever libcuda.so.1 the dynamic linker finds.
#pragma once

#include "core/cuda/gpu.h"
#include "tests/cuda/simulator/controls.h"
#include "tests/support/support.h"

namespace loadcombine {

// Skips without a GPU, unless LOADCOMBINE_REQUIRE_GPU is set. On the simulated device, also checks
// that the test leaves nothing behind.
class AnyGpu : public testing::Test {
 protected:
  // Small enough for a file of a megabyte to cycle through the ring several times.
  static constexpr UploadPolicy kSmallRing = {.slot_bytes = 64 << 10, .pack_bytes = 256 << 10};

  void SetUp() override;
  void TearDown() override;

  // Null on a real device.
  static simulator::Controls* Simulator();
  static const cuda::Driver& driver() { return *cuda::Driver::Get().value(); }
  static CUDAContext Context(const CUDAOptions& options = {}) {
    return CUDAContext::Create(options).value();
  }
  // Makes driver calls on the first device.
  static void OnGpu(cuda::Gpu::Call call);

  // Fetched on a stream that waits for no other, so a load that has not finished shows.
  static std::string Fetch(const DenseTensor& tensor);
  static std::string Fetch(const Value& value) { return Fetch(std::get<DenseTensor>(value)); }

  // Seeded float32 tensors, from empty to several slots long, at every alignment in the file.
  struct Sample {
    explicit Sample(std::uint64_t seed, std::size_t largest_bytes = 300 << 10);
    absl::StatusOr<Loaded> Load(const LoadOptions& options) const;
    // Compares with the payloads, or with the CPU's cast of them.
    testing::AssertionResult Matches(const absl::StatusOr<Loaded>& loaded) const;

    std::string file;
    std::vector<std::string> payloads;
    std::size_t bytes = 0;
  };
};

// For what only the simulated device can show or do.
class SimulatedGpu : public AnyGpu {
 protected:
  void SetUp() override;

  static simulator::Settings& settings() { return Simulator()->settings; }
  static simulator::Counts& counts() { return Simulator()->counts; }
  static const simulator::Live& live() { return Simulator()->live; }
};

// The bits of float16 values, with every NaN the same.
std::string CanonicalHalves(std::string halves);

}  // namespace loadcombine
