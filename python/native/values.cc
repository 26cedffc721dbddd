// Loaded values on their way to Python. No payload is copied.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "loadcombine/core/cpu_context.h"
#include "python/native/bindings.h"

namespace loadcombine::python {
namespace {

nb::dlpack::dtype DlpackTypeOf(DataType dtype) {
  enum Code : std::uint8_t {
    kInt,
    kUInt,
    kFloat,
    kBFloat = 4,
    kComplex,
    kBool,
    kE4M3FN = 10,
    kE5M2 = 12
  };
  const std::string_view name = NameOf(dtype);
  Code code = name.starts_with("int") ? kInt : name.starts_with("uint") ? kUInt : kFloat;
  if (name.starts_with("complex")) code = kComplex;
  if (dtype == DataType::kBool) code = kBool;
  if (dtype == DataType::kBFloat16) code = kBFloat;
  if (dtype == DataType::kFloat8E4M3FN) code = kE4M3FN;
  if (dtype == DataType::kFloat8E5M2) code = kE5M2;
  return {code, static_cast<std::uint8_t>(SizeOf(dtype) * 8), 1};
}

// Keeps the payload alive for whoever views it.
nb::capsule OwnerOf(const DenseTensor& tensor) {
  return {new Buffer(tensor.buffer()),
          [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); }};
}

// PyGILState_Check would always say yes once a process has made a second interpreter.
bool HoldsGil() {
#if PY_VERSION_HEX >= 0x030C0000
  return PyThreadState_GetDict() != nullptr;  // The current state is thread-local from 3.12 on.
#else
  const PyThreadState* const own = PyGILState_GetThisThreadState();
  return own != nullptr && own == _PyThreadState_UncheckedGet();
#endif
}

// Freeing a device's memory can wait for the device, which must not stop other Python threads.
DenseTensor FreedWithoutGil(DenseTensor tensor) {
  if (tensor.place().is_cpu() || tensor.nbytes() == 0) return tensor;
  Buffer memory(tensor.data(), tensor.nbytes(), [kept = tensor.buffer()](void*) mutable {
    std::optional<nb::gil_scoped_release> released;
    if (!IsFinalizing() && HoldsGil()) released.emplace();
    kept = Buffer();
  });
  return ValueOrRaise(DenseTensor::FromBuffer(tensor.dtype(), tensor.shape(), std::move(memory),
                                              tensor.place(), tensor.lod()));
}

// The buffer protocol, which gives the payload as writable bytes.
int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  DenseTensor& tensor = *nb::inst_ptr<DenseTensor>(self);
  if (!tensor.place().is_cpu()) {
    PyErr_SetString(PyExc_BufferError, "the tensor is not in host memory");
    return -1;
  }
  return PyBuffer_FillInfo(view, self, tensor.data(), static_cast<Py_ssize_t>(tensor.nbytes()),
                           /*readonly=*/0, flags);
}

nb::ndarray<nb::array_api> DlpackOf(DenseTensor& tensor) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const bool is_cpu = tensor.place().is_cpu();
  // An empty tensor has no address on a device.
  return {is_cpu || tensor.nbytes() > 0 ? tensor.data() : nullptr,
          shape.size(),
          shape.data(),
          OwnerOf(tensor),
          nullptr,
          DlpackTypeOf(tensor.dtype()),
          is_cpu ? nb::device::cpu::value : nb::device::cuda::value,
          tensor.place().device};
}

DenseTensor Reshaped(const DenseTensor& tensor, const std::vector<std::int64_t>& shape) {
  return ValueOrRaise(DenseTensor::FromBuffer(tensor.dtype(), Shape(shape.begin(), shape.end()),
                                              tensor.buffer(), tensor.place()));
}

DenseTensor CopyOfHostTensor(const DenseTensor& tensor) {
  Buffer copy = ValueOrRaise(CPUContext::Allocate(tensor.nbytes()));
  RaiseIfError(WithoutGil(
      [&] { return CPUContext::CopyToHost(copy.data(), tensor.data(), tensor.nbytes()); }));
  return ValueOrRaise(DenseTensor::FromBuffer(tensor.dtype(), tensor.shape(), copy, Place()));
}

// DLPack has a producer say that it has made a copy. A capsule with no version has no flags.
void MarkAsCopied(const nb::capsule& capsule) {
  struct VersionedHead {
    std::array<std::uint32_t, 2> version;
    void* context;
    void (*deleter)(void*);
    std::uint64_t flags;
  };
  constexpr std::uint64_t kIsCopied = 2;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0)
    static_cast<VersionedHead*>(capsule.data())->flags |= kIsCopied;
}

nb::object VocabToPython(const Vocab& vocab) {
  nb::dict tokens;
  for (const auto& [key, id] : vocab) {
    tokens[Steal(PyUnicode_FromWideChar(key.data(), std::ssize(key)))] = id;
  }
  nb::list dropped;
  for (const DroppedToken& token : vocab.dropped()) {
    dropped.append(nb::make_tuple(ToStr(token.bytes), token.id, NameOf(token.reason)));
  }
  return nb::make_tuple(tokens, dropped, vocab.mode() == VocabMode::kByteExact);
}

}  // namespace

std::optional<DataType> DataTypeOf(nb::dlpack::dtype type) {
  for (const DataType dtype : AllDataTypes()) {
    if (DlpackTypeOf(dtype) == type) return dtype;
  }
  return std::nullopt;
}

nb::object ToStr(std::string_view bytes) {
  return Steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

nb::object ToPython(Value value) {
  if (const auto* vocab = std::get_if<Vocab>(&value)) return VocabToPython(*vocab);
  if (auto* selected = std::get_if<SelectedRows>(&value)) {
    return nb::make_tuple(selected->rows, selected->height,
                          FreedWithoutGil(std::move(selected->value)));
  }
  return nb::cast(FreedWithoutGil(std::get<DenseTensor>(std::move(value))));
}

void BindValues(nb::module_& module) {
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)}, {}}};
  nb::class_<DenseTensor>(module, "Tensor", nb::type_slots(kSlots.data()))
      .def_prop_ro("dtype", [](const DenseTensor& self) { return NameOf(self.dtype()); })
      .def_prop_ro("shape",
                   [](const DenseTensor& self) {
                     return std::vector(self.shape().begin(), self.shape().end());
                   })
      .def_prop_ro("lod", &DenseTensor::lod)
      .def_prop_ro("cuda_index",
                   [](const DenseTensor& self) {
                     return self.place().is_cpu() ? std::nullopt
                                                  : std::optional(self.place().device);
                   })
      .def_prop_ro(
          "address",
          [](const DenseTensor& self) { return reinterpret_cast<std::uintptr_t>(self.data()); })
      .def_prop_ro("itemsize", [](const DenseTensor& self) { return SizeOf(self.dtype()); })
      .def("reshaped", Reshaped)
      .def("copy_on_host", CopyOfHostTensor)
      .def("dlpack", DlpackOf, nb::rv_policy::reference);
  module.def("size_of", [](std::string_view name) {
    const std::optional<DataType> dtype = DataTypeFromName(name);
    if (!dtype) throw nb::value_error(Cat("there is no dtype ", name).c_str());
    return SizeOf(*dtype);
  });
  module.def("mark_as_copied", MarkAsCopied);
}

}  // namespace loadcombine::python
