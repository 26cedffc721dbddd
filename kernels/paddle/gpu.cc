#include "kernels/paddle/gpu.h"

#include <stdexcept>

#include "kernels/paddle/mangled_names.h"
#include "kernels/paddle/symbols.h"
#include "paddle/phi/common/place.h"

namespace loadcombine::plugin {
namespace {

// Bound by name, since their headers need CUDA's and a CPU wheel lacks some of them.
struct GpuCalls {
  int (*current_device)();
  void* (*context_pool)();
  const void* (*context_for)(void* pool, const phi::Place& place);
  void* (*stream_of)(const void* context);
  std::shared_ptr<phi::Allocation> (*allocate)(const phi::Place& place, std::size_t bytes);
  void (*copy)(const phi::Place& to_place, void* to, const phi::Place& from_place, const void* from,
               std::size_t bytes, void* stream);
};

// Null unless Paddle has them all.
const GpuCalls* FindGpuCalls() {
  static GpuCalls calls;
  static const bool is_bound = [] {
    try {
      Bind(calls.stream_of, mangled::kGpuContextStream);
      Bind(calls.current_device, mangled::kCurrentDeviceId);
      Bind(calls.context_pool, mangled::kContextPoolInstance);
      Bind(calls.context_for, mangled::kContextPoolGet);
      Bind(calls.allocate, mangled::kAllocShared);
      Bind(calls.copy, mangled::kMemoryCopy);
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }();
  return is_bound ? &calls : nullptr;
}

}  // namespace

bool PaddleHasGpu() { return FindGpuCalls() != nullptr; }

bool CanServe(const phi::Place& place) {
  return place.GetType() == phi::AllocationType::CPU ||
         (place.GetType() == phi::AllocationType::GPU && PaddleHasGpu() &&
          loadcombine_can_use_cuda(place.GetDeviceId()) != 0);
}

std::optional<phi::Place> CurrentGpu() {
  if (!PaddleHasGpu()) return std::nullopt;
  return phi::GPUPlace(FindGpuCalls()->current_device());
}

GpuLoad::GpuLoad(const phi::Place& place) : place_(place) {
  const GpuCalls& calls = *FindGpuCalls();
  void* stream = calls.stream_of(calls.context_for(calls.context_pool(), place));
  request_ = {place.GetDeviceId(), stream, Allocate, this};
}

void* GpuLoad::Allocate(void* self, std::size_t bytes) noexcept {
  auto& load = *static_cast<GpuLoad*>(self);
  try {
    const std::shared_ptr<phi::Allocation> allocation =
        FindGpuCalls()->allocate(load.place_, bytes);
    load.allocations_.emplace(allocation->ptr(), allocation);
    return allocation->ptr();
  } catch (const std::exception&) {
    return nullptr;
  }
}

std::shared_ptr<phi::Allocation> GpuLoad::AllocationOf(const loadcombine_value& value) const {
  return value.bytes > 0 ? allocations_.at(value.data) : FindGpuCalls()->allocate(place_, 0);
}

void GpuLoad::Copy(void* to, const loadcombine_value& value) const {
  if (value.bytes == 0) return;
  FindGpuCalls()->copy(place_, to, place_, value.data, value.bytes, request_.stream);
}

}  // namespace loadcombine::plugin
