// What only the simulated device can show: counts, faults, and its own strictness.
#include <sys/mman.h>

#include "tests/cuda/fixture.h"

namespace loadcombine {
namespace {

TEST_F(SimulatedGpu, SmallTensorsShareTheirCopiesAndAllocations) {
  std::string file;
  for (int i = 0; i < 5000; ++i) file += FloatRecord({static_cast<float>(i), 2, 3});
  for (const bool on_device : {false, true}) {
    counts() = {};
    CUDAOptions options;
    options.upload.cast_on_device = on_device;
    const auto loaded =
        Load(Model{{{OpenMemory(file)}}}, {.device = Context(options), .fp16 = Fp16::kFloating});
    EXPECT_EQ(counts().uploads, 1);
    EXPECT_EQ(counts().launches, on_device ? 1 : 0);
    EXPECT_EQ(counts().allocations, on_device ? 2 : 1);
    EXPECT_EQ(Fetch(loaded->values[1]), BytesOf<std::uint16_t>({0x3c00, 0x4000, 0x4200}));
  }
}

TEST_F(SimulatedGpu, AKeptTensorHoldsOnlyItsPack) {
  const Sample sample(1);
  const Value kept = sample.Load({.device = Context({.upload = kSmallRing})})->values[0];
  EXPECT_LE(live().device_bytes, kSmallRing.pack_bytes);
  EXPECT_TRUE(Fetch(kept) == sample.payloads[0]);
}

TEST_F(SimulatedGpu, ReadingGoesOnWhileCopiesAreQueued) {
  const Sample sample(2);
  std::size_t reports = 0;
  const auto check = [&](const Progress& progress) {
    EXPECT_TRUE(live().queued > 0 || progress.done == sample.bytes) << "report " << reports;
    return ++reports > 0;
  };
  ASSERT_OK(
      sample.Load({.device = Context({.upload = kSmallRing}), .threads = 1, .progress = check}));
  EXPECT_GT(reports, 5);
  EXPECT_EQ(live().queued, 0);
}

TEST_F(SimulatedGpu, NeitherCastKeepsAFullWidthCopy) {
  const std::size_t bytes = 4 << 20;
  const std::string file = FloatRecord(std::vector<float>(bytes / 4));
  for (const bool on_device : {false, true}) {
    counts() = {};
    UploadPolicy policy = kSmallRing;
    policy.cast_on_device = on_device;
    DenseTensor tensor;
    ASSERT_OK(LoadCombineKernel<float>(Context({.upload = policy}), file, true, true, {&tensor}));
    EXPECT_EQ(counts().peak_device_bytes, bytes / 2 + (on_device ? policy.slot_bytes : 0));
    EXPECT_EQ(counts().uploaded_bytes, on_device ? bytes : bytes / 2);
  }
}

TEST_F(SimulatedGpu, AFailedPinFallsBackTwice) {
  const Sample sample(3, 2 << 20);
  settings().failing_functions = {"cuMemHostRegister", "cuMemHostAlloc"};
  EXPECT_TRUE(sample.Matches(sample.Load({.device = Context()})));
  EXPECT_EQ(counts().pageable_uploads, counts().uploads);
  EXPECT_EQ(CUDAContext::PinnedBytes(), 0);

  counts() = {};
  settings().failing_functions = {"cuMemHostRegister"};
  EXPECT_TRUE(sample.Matches(sample.Load({.device = Context()})));
  EXPECT_EQ(counts().pageable_uploads, 0);
  EXPECT_EQ(CUDAContext::PinnedBytes(), live().pinned_bytes);
}

TEST_F(SimulatedGpu, AForkedChildSharesNoPinnedPage) {
  const CUDAContext gpu = Context();
  std::byte* pinned = gpu.AllocateStaging(2 << 20).value().data();
  const auto in_child = [&] {
    const bool is_mapped = madvise(pinned, 1, MADV_NORMAL) == 0;
    gpu.AllocateStaging(2 << 20).value().data()[0] = std::byte{1};
    _exit(is_mapped ? 1 : 0);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

TEST_F(SimulatedGpu, StagingBeyondTheLimitIsPageable) {
  const CUDAContext gpu = Context();
  std::vector<Buffer> slots;
  for (int i = 0; i < 10; ++i) slots.push_back(gpu.AllocateStaging(64 << 20).value());
  EXPECT_EQ(live().pinned_bytes, 512 << 20);
}

TEST_F(SimulatedGpu, ExplainsAMachineWithNoDeviceOrTooLittleMemory) {
  settings().memory_bytes = 400'000;
  EXPECT_TRUE(Fails(Sample(4).Load({.device = Context({.upload = kSmallRing}), .threads = 3}),
                    Code::kResourceExhausted, {"bytes in all", "of 400000 free"}));
  settings().devices = 0;
  EXPECT_TRUE(Fails(CUDAContext::Create(), Code::kUnavailable, {"no GPU", "CUDA_VISIBLE_DEVICES"}));
}

// Each call of making a context, loading and saving fails in turn: once, and from then on.
TEST_F(SimulatedGpu, AFailureOfAnyCallGivesItsCauseOrTheRightBytes) {
  const std::vector<float> ones(400'000, 1);
  const std::string file = FloatRecord({1, -2}) + FloatRecord(ones);
  const std::string halves =
      DenseRecord(DataType::kFloat16, {2}, BytesOf<std::uint16_t>({0x3c00, 0xc000})) +
      DenseRecord(DataType::kFloat16, {std::ssize(ones)},
                  BytesOf(std::vector<std::uint16_t>(ones.size(), 0x3c00)));
  const auto round_trip = [&](std::size_t threads) -> absl::StatusOr<std::string> {
    const auto gpu =
        CUDAContext::Create({.upload = {.slot_bytes = 1 << 20, .cast_on_device = true}});
    if (!gpu.ok()) return gpu.status();
    const auto loaded = Load(Model{{{OpenMemory(file)}}},
                             {.device = *gpu, .fp16 = Fp16::kFloating, .threads = threads});
    if (!loaded.ok()) return loaded.status();
    return SaveToMemory(RefsTo(loaded->values), {.device = *gpu});
  };
  for (const bool lasting : {false, true}) {
    std::int64_t call = 0;
    for (bool was_reached = true; was_reached; ++call) {
      counts() = {};
      settings() = {.first_failing_call = call, .last_failing_call = lasting ? INT64_MAX : call};
      const absl::StatusOr<std::string> saved = round_trip(1 + call % 2);
      CUDAContext::ReleasePinnedMemory();
      was_reached = counts().failures > 0;
      ASSERT_TRUE(saved.ok() ? *saved == halves
                             : was_reached && Fails(saved, Code::kUnavailable, {"simulated fault"}))
          << "call " << call << ": " << saved.status();
      ASSERT_EQ(live().device_bytes + live().pinned_bytes + live().handles + live().queued, 0)
          << "call " << call;
    }
    EXPECT_GT(call, 60);
  }
}

TEST_F(SimulatedGpu, TheSimulatorRunsWorkLateAndPunishesMisuse) {
  const CUDAContext gpu = Context();
  DenseTensor tensor =
      DenseTensor::FromBuffer(DataType::kUInt8, {4}, *gpu.Allocate(8), gpu.GetPlace()).value();
  std::string source = "abcd";
  ASSERT_OK(gpu.CopyToDevice(tensor.data(), source.data(), 4));
  EXPECT_EQ(Fetch(tensor), "\xff\xff\xff\xff");
  EXPECT_DEATH(tensor = {}, "while queued work uses it");
  source[0] = 'x';
  ASSERT_OK(gpu.Wait());
  EXPECT_EQ(Fetch(tensor), "xbcd");
  EXPECT_DEATH(std::ignore = gpu.CopyToDevice(tensor.data() + 6, source.data(), 4),
               "one live allocation");

  EXPECT_TRUE(
      Fails(gpu.CopyToDeviceAsHalf(tensor.data() + 1, source.data(), 1), Code::kInvalidArgument));
  std::array<std::uint64_t, 3> values = {cuda::AddressOf(tensor.data()) + 1,
                                         cuda::AddressOf(tensor.data()), 1};
  std::array<void*, 3> arguments = {&values[0], &values[1], &values[2]};
  EXPECT_EQ(
      driver().cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr),
      CUDA_ERROR_MISALIGNED_ADDRESS);
}

TEST_F(SimulatedGpu, AddsAdviceToTheErrorsThatHaveAUsualCause) {
  EXPECT_TRUE(Fails(driver().Check(CUDA_ERROR_STUB_LIBRARY, "start"), Code::kUnavailable,
                    {"LD_LIBRARY_PATH"}));
  EXPECT_TRUE(
      Fails(driver().Check(CUDA_ERROR_NOT_INITIALIZED, "start"), Code::kUnavailable, {"forked"}));
}

TEST_F(SimulatedGpu, IsNotCalledForACopyOfNothing) {
  const CUDAContext gpu = Context();
  settings() = {.first_failing_call = 0, .last_failing_call = INT64_MAX};
  EXPECT_EQ(gpu.CopyToDevice(nullptr, nullptr, 0), absl::OkStatus());
  EXPECT_EQ(gpu.CopyToHost(nullptr, nullptr, 0), absl::OkStatus());
  settings() = {};
}

}  // namespace
}  // namespace loadcombine
