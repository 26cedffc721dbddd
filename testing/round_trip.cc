// Moving values between the host, a device and a file.
#include "testing/round_trip.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/status.h"
#include "loadcombine/serialize/save.h"
#include "loadcombine/testing/compare.h"
#include "testing/check.h"

namespace loadcombine_testing {
namespace {

using namespace loadcombine;

// Null for a vocabulary.
template <typename MaybeConstValue>
auto* TensorIn(MaybeConstValue& value) {
  auto* rows = std::get_if<SelectedRows>(&value);
  return rows != nullptr ? &rows->value : std::get_if<DenseTensor>(&value);
}

DenseTensor CopyAcross(const DenseTensor& tensor, const Device& device, bool to_host) {
  const Device target = to_host ? Device() : device;
  Buffer buffer;
  if (tensor.nbytes() > 0) {
    buffer = OrThrow(target.Allocate(tensor.nbytes()));
    absl::Status status = to_host
                              ? device.CopyToHost(buffer.data(), tensor.data(), tensor.nbytes())
                              : device.CopyToDevice(buffer.data(), tensor.data(), tensor.nbytes());
    status.Update(device.Wait());
    OrThrow(status);
  }
  return OrThrow(DenseTensor::FromBuffer(tensor.dtype(), tensor.shape(), buffer, target.GetPlace(),
                                         tensor.lod()));
}

absl::Status UnreachableTensor(const DenseTensor& tensor, const Device& device) {
  return InvalidArgument("the tensor is on ", ToString(tensor.place()), ", and the context is for ",
                         ToString(device.GetPlace()), ": pass the tensor's own");
}

std::vector<Value> MoveAll(std::span<const Value> values, const Device& device,
                           decltype(ToHost)* move) {
  std::vector<Value> moved(values.begin(), values.end());
  for (Value& value : moved) {
    if (DenseTensor* tensor = TensorIn(value)) *tensor = OrThrow(move(*tensor, device));
  }
  return moved;
}

// What a plain file does not say of its records.
std::vector<RecordSpec> SpecsOf(std::span<const Value> values) {
  std::vector<RecordSpec> specs(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::holds_alternative<SelectedRows>(values[i])) specs[i].kind = RecordKind::kSelectedRows;
    if (const auto* vocab = std::get_if<Vocab>(&values[i])) {
      specs[i].kind = RecordKind::kVocab;
      specs[i].vocab_mode = vocab->mode();
    }
  }
  return specs;
}

void RequireRoundTrip(std::span<const Value> on_host, std::span<const Value> on_device,
                      const Device& device, const std::optional<Index>& index) {
  const std::string file = OrThrow(SaveToMemory(RefsTo(on_host), {.index = index}));
  WithContext("saving from the device", [&] {
    const std::string saved =
        OrThrow(SaveToMemory(RefsTo(on_device), {.device = device, .index = index}));
    RequireSameBytes(AsBytes(saved), AsBytes(file));
  });

  WithContext("loading", [&] {
    Model model;
    model.parts.push_back({OpenMemory(file), SpecsOf(on_host)});
    RequireLoaded(OrThrow(Load(model, {.device = device})).values, on_host, device);
  });
}

}  // namespace

void RequireLoaded(std::span<const Value> actual, std::span<const Value> expected,
                   const Device& device) {
  for (const Value& value : actual) {
    const DenseTensor* tensor = TensorIn(value);
    if (tensor != nullptr && tensor->place() != device.GetPlace()) {
      Throw(Mismatched("a tensor is on ", ToString(tensor->place()), ", not ",
                       ToString(device.GetPlace())));
    }
  }
  OrThrow(CheckAllEqual(actual, expected, {.device = device}));
}

void RequireSameBytes(std::span<const std::byte> actual, std::span<const std::byte> expected) {
  Require(actual.size() == expected.size(), "there are ", actual.size(), " bytes, not ",
          expected.size());
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return;

  const auto [ours, theirs] = std::ranges::mismatch(actual, expected);
  Require(ours != actual.end(), "the bytes changed while they were compared");
  const auto hex = [](std::byte byte) {
    return absl::Hex(std::to_integer<int>(byte), absl::kZeroPad2);
  };
  Throw(Mismatched("byte ", ours - actual.begin(), " of ", actual.size(), " is 0x", hex(*ours),
                   ", not 0x", hex(*theirs)));
}

absl::StatusOr<DenseTensor> ToHost(const DenseTensor& tensor, const Device& device) {
  if (tensor.place().is_cpu()) return tensor;
  if (tensor.place() != device.GetPlace()) return UnreachableTensor(tensor, device);
  return WithoutExceptions([&] { return CopyAcross(tensor, device, /*to_host=*/true); });
}

absl::StatusOr<DenseTensor> ToDevice(const DenseTensor& tensor, const Device& device) {
  if (!tensor.initialized()) return InvalidArgument("the tensor is not initialised");
  if (tensor.place() == device.GetPlace()) return tensor;
  if (!tensor.place().is_cpu()) return UnreachableTensor(tensor, device);
  return WithoutExceptions([&] { return CopyAcross(tensor, device, /*to_host=*/false); });
}

absl::Status CheckRoundTrip(std::span<const Value> values, const Device& device) {
  return WithoutExceptions([&] {
    const std::vector<Value> on_host = MoveAll(values, device, ToHost);
    const std::vector<Value> on_device = MoveAll(values, device, ToDevice);
    WithContext("a plain file",
                [&] { RequireRoundTrip(on_host, on_device, device, std::nullopt); });
    WithContext("an indexed file", [&] { RequireRoundTrip(on_host, on_device, device, Index()); });
  });
}

}  // namespace loadcombine_testing
