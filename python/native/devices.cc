// The CUDA context, with a stream and an allocator from Python.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "core/status.h"
#include "python/native/bindings.h"

namespace loadcombine::python {
namespace {

using DeviceArray = nb::ndarray<nb::c_contig, nb::device::cuda>;

absl::StatusOr<Buffer> AllocateWith(nb::handle allocator, int device, std::size_t bytes) {
  DeviceArray array;
  const bool succeeded = CallPython([&] {
    if (!nb::try_cast(allocator(bytes), array, /*convert=*/false) || array.device_id() != device ||
        array.nbytes() < bytes) {
      throw nb::type_error(Cat("the allocator must return a writable, contiguous array of ", bytes,
                               " bytes on cuda:", device)
                               .c_str());
    }
  });
  if (!succeeded) return absl::CancelledError("the allocator raised an exception");
  return Buffer(array.data(), bytes, [array](void*) {});
}

void OpenGpu(CUDAContext* self, int device, std::optional<std::uintptr_t> stream,
             nb::handle allocator) {
  CUDAOptions options{.device = device};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has a stream as a number.
  if (stream) options.stream = reinterpret_cast<void*>(*stream);
  if (!allocator.is_none()) options.allocator = std::bind_front(AllocateWith, allocator, device);
  new (self) CUDAContext(Run([&] { return CUDAContext::Create(options); }));
}

}  // namespace

void BindDevices(nb::module_& module) {
  using nb::arg;
  nb::class_<CUDAContext>(module, "Gpu")
      .def("__init__", OpenGpu, arg(), arg().none(), arg().none(), nb::keep_alive<1, 4>());
  module.def("cuda_index", [](std::string_view text) {
    const std::optional<Place> place = ParsePlace(text);
    return place && !place->is_cpu() ? std::optional(place->device) : std::nullopt;
  });
}

}  // namespace loadcombine::python
