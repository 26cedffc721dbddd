#include "tests/cuda/fixture.h"

#include <dlfcn.h>

namespace loadcombine {

simulator::Controls* AnyGpu::Simulator() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  static void* const controls = library ? dlsym(library, "simulated_cuda_controls") : nullptr;
  return controls ? reinterpret_cast<decltype(&simulated_cuda_controls)>(controls)() : nullptr;
}

void AnyGpu::SetUp() {
  const absl::Status status = CUDAContext::Create().status();
  if (!status.ok() && std::getenv("LOADCOMBINE_REQUIRE_GPU") == nullptr) GTEST_SKIP() << status;
  ASSERT_OK(status);
  if (Simulator() != nullptr) Simulator()->counts = {};
}

void AnyGpu::TearDown() {
  CUDAContext::ReleasePinnedMemory();
  EXPECT_EQ(CUDAContext::PinnedBytes(), 0);
  if (Simulator() == nullptr) return;
  Simulator()->settings = {};
  const auto [device_bytes, pinned_bytes, handles, queued] = Simulator()->live;
  EXPECT_THAT((std::array{device_bytes, pinned_bytes, handles, queued}), testing::Each(0));
}

void SimulatedGpu::SetUp() {
  AnyGpu::SetUp();
  if (Simulator() == nullptr) GTEST_SKIP() << "this test needs the simulated device";
}

void AnyGpu::OnGpu(cuda::Gpu::Call call) {
  ASSERT_OK(cuda::Gpu::Open(0)->Run("a test's call", call));
}

std::string AnyGpu::Fetch(const DenseTensor& tensor) {
  std::string bytes(tensor.nbytes(), '\0');
  if (bytes.empty()) return bytes;
  EXPECT_EQ(tensor.place().backend, "cuda");
  EXPECT_EQ(cuda::AddressOf(tensor.data()) % 256, 0);
  const auto fetch = [&](const cuda::Driver& calls) {
    CUstream stream = nullptr;
    calls.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    const CUresult result =
        calls.cuMemcpyDtoHAsync(bytes.data(), cuda::AddressOf(tensor.data()), bytes.size(), stream);
    calls.cuStreamSynchronize(stream);
    calls.cuStreamDestroy(stream);
    return result;
  };
  EXPECT_EQ(cuda::Gpu::Open(tensor.place().device)->Run("fetching", fetch), absl::OkStatus());
  return bytes;
}

AnyGpu::Sample::Sample(std::uint64_t seed, std::size_t largest_bytes) {
  std::mt19937_64 random(seed);
  for (int i = 0; i < 24; ++i) {
    const std::size_t size = i == 5 ? 0 : random() % (i % 4 == 3 ? largest_bytes : 2000) / 4 * 4;
    payloads.push_back(RandomBytes(random, size));
    // An unknown field moves the payload by a byte at a time.
    const std::string shift = "\x7a" + Varint(i % 4) + std::string(i % 4, 'x');
    file +=
        HeaderWith(Descriptor(5, {static_cast<std::int64_t>(size / 4)}) + shift) + payloads.back();
    bytes += size;
  }
}

absl::StatusOr<Loaded> AnyGpu::Sample::Load(const LoadOptions& options) const {
  return loadcombine::Load(Model{{{OpenMemory(file)}}}, options);
}

testing::AssertionResult AnyGpu::Sample::Matches(const absl::StatusOr<Loaded>& loaded) const {
  if (!loaded.ok()) return testing::AssertionFailure() << loaded.status();
  const Loaded halves = Load({.fp16 = Fp16::kFloating}).value();
  for (std::size_t i = 0; i < payloads.size(); ++i) {
    const auto& tensor = std::get<DenseTensor>(loaded->values.at(i));
    const bool matches =
        tensor.dtype() == DataType::kFloat32
            ? Fetch(tensor) == payloads[i]
            : CanonicalHalves(Fetch(tensor)) ==
                  CanonicalHalves(PayloadOf(std::get<DenseTensor>(halves.values[i])));
    if (!matches) return testing::AssertionFailure() << "tensor " << i << " differs";
  }
  return testing::AssertionSuccess();
}

std::string CanonicalHalves(std::string halves) {
  auto* bits = reinterpret_cast<std::uint16_t*>(halves.data());
  for (const std::uint16_t* end = bits + halves.size() / 2; bits != end; ++bits) {
    if ((*bits & 0x7fff) > 0x7c00) *bits = 0x7e00;
  }
  return halves;
}

}  // namespace loadcombine
