// Checks of whole loads and saves, with the context's own policy and with slots so small that a
// model of a megabyte reuses them many times.
#include <cstring>

#include "loadcombine/serialize/load_into.h"
#include "loadcombine/testing/compare.h"
#include "testing/check.h"
#include "testing/device_checks.h"
#include "testing/round_trip.h"

namespace loadcombine_testing {
namespace {

using namespace loadcombine;

// Another context's calls, with a policy of its own.
template <bool kHasFences>
class WithPolicy : public Device {
 public:
  WithPolicy(const Device& device, const UploadPolicy& policy) : Device(device), policy_(policy) {}

  UploadPolicy GetUploadPolicy() const { return policy_; }
  absl::StatusOr<Fence> Mark() const requires kHasFences { return Device::Mark(); }

 private:
  UploadPolicy policy_;
};

// Runs `job` with each way of feeding the device, and names the one that fails.
void ForEachPolicy(DeviceFixture& fixture, bool cast_on_device,
                   absl::FunctionRef<void(const LoadOptions&)> job) {
  const Device& device = fixture.device();
  WithContext("with the context's own policy", [&] { job({.device = device}); });

  for (const bool is_packed : {false, true}) {
    UploadPolicy policy = device.GetUploadPolicy();
    policy.slot_bytes = 64 << 10;
    policy.pack_bytes = is_packed ? 512 << 10 : 0;
    policy.cast_on_device = cast_on_device;
    const std::size_t threads = is_packed ? 4 : 1;

    const WithPolicy<true> fenced(device, policy);
    const WithPolicy<false> unfenced(device, policy);
    WithContext(Cat("with slots of 64 KiB, pack_bytes ", policy.pack_bytes, ", ",
                    Counted(threads, "thread"), cast_on_device ? " and cast_on_device" : ""),
                [&] {
                  job({.device = device.has_fences() ? Device(fenced) : Device(unfenced),
                       .threads = threads});
                });
  }
}

// Host copies, with the NaNs of float16 made the same.
std::vector<Value> CanonicalValues(std::vector<Value> values, const Device& device) {
  for (Value& value : values) {
    auto& tensor = std::get<DenseTensor>(value);
    tensor = OrThrow(ToHost(tensor, device));
    if (tensor.dtype() == DataType::kFloat16) CanonicalizeNans({tensor.data(), tensor.nbytes()});
  }
  return values;
}

// Targets within one buffer, with gaps between them, and the bytes that it should end up with.
struct TargetLayout {
  struct Slot {
    TargetTensor target;
    std::size_t offset;
  };

  // The first matrix is stored transposed, and the second with padded rows.
  TargetLayout(const NamedValues& model, std::mt19937_64& random) {
    constexpr std::size_t kGap = 48;
    int matrices = 0;
    for (std::size_t i = 0; i < model.values.size(); ++i) {
      const auto& tensor = std::get<DenseTensor>(model.values[i]);
      TargetTensor target = {model.names[i].value_or(""), tensor.dtype(), tensor.shape()};
      std::size_t extent = tensor.nbytes();
      if (tensor.shape().size() == 2 && tensor.numel() > 100 && ++matrices <= 2) {
        const std::int64_t rows = tensor.shape()[0];
        const std::int64_t columns = tensor.shape()[1];
        target.strides = matrices == 1 ? Shape{1, rows} : Shape{columns + 3, 1};
        extent = rows * (columns + 3) * SizeOf(tensor.dtype());
      }

      const std::size_t offset = (before.size() + kGap) / 16 * 16;
      const std::string fresh = RandomBytes(random, offset + extent + kGap - before.size());
      before += fresh;
      after += fresh;
      Scatter(tensor, target.strides, &after[offset]);
      slots.push_back({target, offset});
    }
  }

  static void Scatter(const DenseTensor& tensor, const Shape& strides, char* to) {
    if (strides.empty()) {
      std::memcpy(to, tensor.data(), tensor.nbytes());
      return;
    }
    const std::size_t size = SizeOf(tensor.dtype());
    const std::size_t columns = tensor.shape()[1];
    for (std::size_t i = 0, end = tensor.numel(); i < end; ++i) {
      const std::size_t position = i / columns * strides[0] + i % columns * strides[1];
      std::memcpy(to + position * size, tensor.data() + i * size, size);
    }
  }

  std::vector<Slot> slots;
  std::string before;
  std::string after;
};

}  // namespace

void CheckDeviceLoads(DeviceFixture& fixture) {
  const SavedModel model((ModelOptions()));
  ForEachPolicy(fixture, false, [&](const LoadOptions& options) {
    for (const std::string* file : {&model.plain, &model.indexed}) {
      const Loaded loaded = OrThrow(Load(ModelIn(OpenMemory(*file)), options));
      RequireLoaded(loaded.values, model.values, fixture.device());
    }
  });
}

void CheckCastLoads(DeviceFixture& fixture) {
  const std::vector<DataType> dtypes = {DataType::kFloat32, DataType::kFloat32, DataType::kInt8,
                                        DataType::kFloat32, DataType::kBFloat16};
  NamedValues values =
      RandomModel(fixture.random(),
                  {.tensors = 12, .vocabs = 0, .dtypes = dtypes, .elements = Elements::kSmall});
  values.values.back() = SpecialFloats(DataType::kFloat32);
  const SavedModel saved(values);
  const Model model = ModelIn(OpenMemory(saved.plain));

  const auto require_cast = [&](DataType dtype, bool cast_on_device) {
    const std::vector<Value> expected =
        CanonicalValues(OrThrow(Load(model, {.dtype = dtype})).values, Device());
    ForEachPolicy(fixture, cast_on_device, [&](LoadOptions options) {
      options.dtype = dtype;
      const std::vector<Value> actual =
          CanonicalValues(OrThrow(Load(model, options)).values, fixture.device());
      OrThrow(Annotate(Cat("casting to ", NameOf(dtype)), CheckAllEqual(actual, expected)));
    });
  };
  require_cast(DataType::kBFloat16, false);
  require_cast(DataType::kFloat16, fixture.CanCast());
}

void CheckLoadsIntoTargets(DeviceFixture& fixture) {
  const SavedModel model(
      ModelOptions{.tensors = 12,
                   .vocabs = 0,
                   .dtypes = {DataType::kFloat32, DataType::kInt64, DataType::kBFloat16,
                              DataType::kFloat64, DataType::kUInt8}});
  const TargetLayout layout(model, fixture.random());
  const std::span<const std::byte> before = fixture.CopyOf(AsBytes(layout.before));

  ForEachPolicy(fixture, false, [&](const LoadOptions& options) {
    std::byte* memory = fixture.Put(before);
    std::vector<TargetTensor> targets;
    for (const auto& [target, offset] : layout.slots) {
      targets.push_back(target);
      targets.back().data = memory + offset;
      targets.back().device = options.device;
    }
    OrThrow(LoadInto(ModelIn(OpenMemory(model.indexed)), targets, {.load = options}));
    WithContext("in the buffer that holds all the targets", [&] {
      RequireSameBytes(fixture.Get(memory, before.size()), AsBytes(layout.after));
    });
  });
}

void CheckDeviceStreams(DeviceFixture& fixture) {
  const SavedModel model((ModelOptions()));
  ForEachPolicy(fixture, false, [&](const LoadOptions& options) {
    RequireLoaded(StreamAll(ModelIn(OpenMemory(model.indexed)), options), model.values,
                  fixture.device());
  });
}

void CheckDeviceSaves(DeviceFixture& fixture) {
  const NamedValues model = RandomModel(fixture.random());
  ForEachPolicy(fixture, false, [&](const LoadOptions& options) {
    OrThrow(CheckRoundTrip(model.values, options.device));
  });
}

}  // namespace loadcombine_testing
