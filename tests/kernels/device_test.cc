// A device added from outside the library, with nothing but the public headers.
#include <atomic>
#include <cstring>
#include <functional>
#include <sstream>
#include <thread>

#include "core/upload_policy.h"
#include "loadcombine/testing/conformance.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

// Runs each copy as late as the contract allows, so that a range reused or freed too early shows.
// It takes no locks, since the contract promises one call at a time.
class LazyContext {
 public:
  struct State {
    int calls = 0;
    int failing_call = -1;
    std::size_t live_bytes = 0;
    std::size_t staging_bytes = 0;
    std::vector<std::function<void()>> queued;
  };

  explicit LazyContext(State* state) : state_(state) {}

  static Place GetPlace() { return {"lazy", 3}; }

  absl::StatusOr<Buffer> Allocate(std::size_t bytes) const {
    if (ShouldFail()) return Fault();
    state_->live_bytes += bytes;
    return Buffer(std::malloc(bytes), bytes, [state = state_, bytes](void* data) {
      state->live_bytes -= bytes;
      std::free(data);
    });
  }
  absl::StatusOr<Buffer> AllocateStaging(std::size_t bytes) const {
    state_->staging_bytes += bytes;
    return Allocate(bytes);
  }
  absl::Status CopyToDevice(void* to, const void* from, std::size_t bytes) const {
    if (ShouldFail()) return Fault();
    state_->queued.emplace_back([=] { std::memcpy(to, from, bytes); });
    return absl::OkStatus();
  }
  absl::Status CopyToHost(void* to, const void* from, std::size_t bytes) const {
    return CopyToDevice(to, from, bytes);
  }
  absl::Status Wait() const {
    for (const auto& copy : std::exchange(state_->queued, {})) copy();
    return ShouldFail() ? Fault() : absl::OkStatus();
  }

 private:
  bool ShouldFail() const { return state_->calls++ == state_->failing_call; }
  static absl::Status Fault() { return absl::AbortedError("device fault"); }

  State* state_;
};

static_assert(DeviceContext<LazyContext> && HasStagingMemory<LazyContext> && !DeviceContext<int>);

struct LazyTraits {
  LazyContext Create() { return LazyContext(&state); }
  LazyContext::State state;
};
INSTANTIATE_TYPED_TEST_SUITE_P(Lazy, DeviceConformance, LazyTraits);

class OwnDevice : public testing::Test {
 protected:
  std::mt19937_64 random_{1};
  const std::string large_ = RandomBytes(random_, (13 << 20) + 4);
  const std::string file_ = FloatRecord({1, 2}) +
                            DenseRecord(DataType::kUInt8, {std::ssize(large_)}, large_) +
                            VocabRecord({{"a", 1}}) + FloatRecord({});
  LazyContext::State state_;
  const LazyContext context_{&state_};
};

TEST_F(OwnDevice, LoadsAndSavesByEveryRoute) {
  for (const Route route : kRoutes) {
    std::vector<RawTensor> out = OutputsFor("ddvd");
    ASSERT_OK(LoadVia(route, file_, out, false, context_));
    EXPECT_TRUE(state_.queued.empty());
    EXPECT_EQ(out[1].Get<DenseTensor>()->place(), (Place{"lazy", 3}));
    EXPECT_TRUE(PayloadOf(*out[1].Get<DenseTensor>()) == large_);
    EXPECT_EQ(state_.live_bytes, 8 + large_.size());

    RawTensor saved;
    const auto inputs = Pointers<const ExtendedTensor>(out);
    ASSERT_OK(SaveCombineExtendedKernel<float>(context_, inputs, "", true, false, true, &saved));
    EXPECT_TRUE(*saved.Get<std::string>() == file_);
    EXPECT_TRUE(
        Fails(SaveCombineExtendedKernel<float>(CPUContext(), inputs, "", true, false, true, &saved),
              Code::kInvalidArgument, {"lazy:3"}));
  }
}

TEST_F(OwnDevice, GetsOnlyTheCastBytes) {
  DenseTensor tensor;
  ASSERT_OK(LoadCombineKernel<float>(context_, FloatRecord({1, -2}), true, true, {&tensor}));
  EXPECT_EQ(PayloadOf(tensor), BytesOf<std::uint16_t>({0x3c00, 0xc000}));
  EXPECT_EQ(state_.live_bytes, 4);
}

TEST_F(OwnDevice, StagesInTwoSlotsAWorker) {
  ASSERT_OK(Load(Model{{{OpenMemory(file_)}}}, {.device = context_, .threads = 1}));
  EXPECT_EQ(state_.staging_bytes, 4 << 20);
}

TEST_F(OwnDevice, AFailureOfAnyCallLeavesNothingBehind) {
  for (int failing_call = 0;; ++failing_call) {
    state_ = {.failing_call = failing_call};
    std::vector<RawTensor> out = OutputsFor("ddvd");
    const absl::Status status = LoadVia(Route::kMemory, file_, out, false, context_);
    if (state_.calls <= failing_call) {
      ASSERT_OK(status);
      EXPECT_GT(failing_call, 10);
      break;
    }
    ASSERT_TRUE(Fails(status, Code::kAborted, {"device fault"})) << failing_call;
    ASSERT_TRUE(out[0].empty() && state_.queued.empty());
    ASSERT_EQ(state_.live_bytes, 0);
  }
}

TEST_F(OwnDevice, CanLoadOntoTheHostInstead) {
  std::istringstream stream(FloatRecord({1}));
  DenseTensor tensor;
  ASSERT_OK(LoadParamsFromBuffer<float>(context_, Place(), &stream, false, {&tensor}));
  EXPECT_TRUE(tensor.place().is_cpu());
  EXPECT_EQ(state_.calls, 0);
}

TEST_F(OwnDevice, JoinsTheRegistry) {
  KernelRegistry registry;
  DenseTensor tensor;
  const OpArguments arguments{
      {{"file_path", FloatRecord({1})}, {"model_from_memory", true}}, {}, {&tensor}};
  EXPECT_TRUE(Fails(registry.Run("load_combine", context_, arguments), Code::kNotFound, {"lazy"}));
  registry.AddBackend("lazy");
  ASSERT_OK(registry.Run("load_combine", context_, arguments));
  EXPECT_EQ(tensor.place().backend, "lazy");
}

TEST_F(OwnDevice, AHostAllocatorIsReadIntoDirectly) {
  struct PoolContext : LazyContext {
    using LazyContext::LazyContext;
    static Place GetPlace() { return {}; }
  };
  std::vector<RawTensor> out = OutputsFor("ddvd");
  ASSERT_OK(LoadVia(Route::kFile, file_, out, false, PoolContext(&state_)));
  EXPECT_TRUE(PayloadOf(*out[1].Get<DenseTensor>()) == large_);
  EXPECT_EQ(state_.calls, 2) << "one allocation for each tensor with bytes, and no copy";
}

TEST_F(OwnDevice, IsNeverAskedForACastThatItLacks) {
  struct Boastful : CPUContext {
    static Place GetPlace() { return {"boastful", 0}; }
    static UploadPolicy GetUploadPolicy() { return {.cast_on_device = true}; }
  };
  const Boastful context;
  std::vector<RawTensor> out = OutputsFor("d");
  ASSERT_OK(LoadVia(Route::kMemory, FloatRecord({1}), out, /*fp16=*/true, context));
  EXPECT_EQ(PayloadOf(*out[0].Get<DenseTensor>()), BytesOf<std::uint16_t>({0x3c00}));
  EXPECT_TRUE(Fails(Device(context).CopyToDeviceAsHalf(nullptr, nullptr, 0), Code::kUnimplemented));
  for (const std::size_t slot_bytes : {std::size_t{0}, SIZE_MAX / 2 + 1}) {
    EXPECT_TRUE(Fails(CheckUploadPolicy({.slot_bytes = slot_bytes}), Code::kInvalidArgument));
  }
}

// Registration lasts for the process, and a test may be repeated in it.
std::string NewBackendName() {
  static int count = 0;
  return "backend" + std::to_string(count++);
}

// Host memory under another name, from the caller's allocator.
struct RegisteredContext : CPUContext {
  RegisteredContext(Place given_place, DeviceOptions given_options)
      : place(std::move(given_place)), options(std::move(given_options)) {}
  Place GetPlace() const { return place; }
  absl::StatusOr<Buffer> Allocate(std::size_t bytes) const { return options.allocator(bytes); }

  Place place;
  DeviceOptions options;
};

TEST(DeviceRegistry, LoadsOntoARegisteredBackendByItsName) {
  const std::string name = NewBackendName();
  EXPECT_EQ(ParsePlace(name), std::nullopt);
  EXPECT_TRUE(Fails(OpenDevice({name, 0}).status(), Code::kNotFound, {name}));

  std::weak_ptr<RegisteredContext> made;
  ASSERT_OK(RegisterDeviceBackend(name, [&](int index, const DeviceOptions& options) {
    if (index > 2) throw std::out_of_range("no such card");
    const auto context = std::make_shared<RegisteredContext>(Place{name, index}, options);
    made = context;
    return OwnedDevice(context);
  }));
  EXPECT_EQ(ParsePlace(name), (Place{name, 0}));
  ASSERT_EQ(ParsePlace(name + ":2"), (Place{name, 2}));
  EXPECT_TRUE(Fails(OpenDevice({name, 3}).status(), Code::kUnknown, {"no such card"}));

  std::size_t allocated = 0;
  const auto allocator = [&](std::size_t bytes) {
    allocated += bytes;
    return CPUContext::Allocate(bytes);
  };
  OwnedDevice target = OpenDevice({name, 2}, {.allocator = allocator}).value();
  const std::string file = FloatRecord({1, 2});
  const Loaded loaded = Load(Model{{{OpenMemory(file)}}}, {.device = target.device()}).value();
  EXPECT_FALSE(made.expired());
  target = OwnedDevice();
  EXPECT_TRUE(made.expired());

  const auto& tensor = std::get<DenseTensor>(loaded.values[0]);
  EXPECT_EQ(tensor.place(), (Place{name, 2}));
  EXPECT_EQ(PayloadOf(tensor), BytesOf<float>({1, 2}));
  EXPECT_EQ(allocated, 8);
}

TEST(DeviceRegistry, HasTheCpuAndCudaBuiltIn) {
  EXPECT_TRUE(OpenDevice(Place())->device().is_cpu_context());
  EXPECT_TRUE(Fails(OpenDevice(Place(), {.stream = nullptr}).status(), Code::kInvalidArgument));
  EXPECT_THAT(OpenDevice({"cuda", 999}).status().ToString(),
              testing::AnyOf(testing::HasSubstr("GPU"), testing::HasSubstr("CUDA")));
  EXPECT_EQ(ParsePlace("cuda"), (Place{"cuda", 0}));
  for (const char* text : {"", ":0", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda:0:0", "gpu"})
    EXPECT_EQ(ParsePlace(text), std::nullopt) << text;
}

TEST(DeviceRegistry, GivesEachNameToOneCaller) {
  const auto factory = [](int, const DeviceOptions&) { return OwnedDevice(); };
  EXPECT_TRUE(Fails(RegisterDeviceBackend("cpu", factory), Code::kAlreadyExists));
  EXPECT_TRUE(Fails(RegisterDeviceBackend("cuda", factory), Code::kAlreadyExists));
  EXPECT_TRUE(Fails(RegisterDeviceBackend("", factory), Code::kInvalidArgument));
  EXPECT_TRUE(Fails(RegisterDeviceBackend("a:b", factory), Code::kInvalidArgument));
  EXPECT_TRUE(Fails(RegisterDeviceBackend("empty", nullptr), Code::kInvalidArgument));

  std::vector<std::string> names(200);
  std::ranges::generate(names, NewBackendName);
  std::atomic<std::size_t> winners = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (const std::string& name : names) {
        if (RegisterDeviceBackend(name, factory).ok()) ++winners;
        EXPECT_TRUE(OpenDevice({name, 0}).ok());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(winners, names.size());
}

}  // namespace
}  // namespace loadcombine
