// Filling the caller's tensors, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "convert/transform/variable_names.h"
#include "core/memory/arena.h"
#include "core/parallel.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/convert/rename.h"
#include "loadcombine/serialize/load_into.h"
#include "python/native/bindings.h"
#include "python/native/loading.h"
#include "python/native/raw_arrays.h"
#include "serialize/model/index.h"

namespace loadcombine::python {
namespace {

using Dimensions = std::vector<std::int64_t>;

DataType TargetTypeNamed(std::string_view name) {
  const std::optional<DataType> dtype = DataTypeFromName(name);
  if (!dtype) RefuseUnpackedDtype(name);
  if (!dtype) throw nb::type_error(Cat("no file holds its dtype, ", name).c_str());
  return *dtype;
}

// The caller keeps the memory and the device alive.
void AddTarget(TargetList& self, const nb::bytes& name, std::string_view dtype,
               const Dimensions& shape, const Dimensions& strides, std::uintptr_t address,
               const PythonDevice* device, const nb::bytes& raw_type) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has an address as a number.
  void* const data = reinterpret_cast<void*>(address);
  self.tensors.push_back(
      {FromBytes(name), TargetTypeNamed(dtype), Shape(shape.begin(), shape.end()), data,
       Shape(strides.begin(), strides.end()), device != nullptr ? device->owned.device() : Device(),
       FromBytes(raw_type)});
}

// The fields of Python's Target.
nb::tuple TargetOfCapsule(nb::handle capsule) {
  nb::ndarray<> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) throw nb::value_error("it is read-only");
  const std::optional<DataType> dtype = DataTypeOf(array.dtype());
  if (!dtype) throw nb::type_error("no file holds its dtype");

  const int type = array.device_type();
  const bool is_gpu = type == nb::device::cuda::value || type == nb::device::cuda_managed::value;
  if (!is_gpu && type != nb::device::cpu::value && type != nb::device::cuda_host::value)
    throw nb::type_error("it is neither on the CPU nor on a CUDA device");

  const nb::capsule owner(new nb::ndarray<>(array),
                          [](void* kept) noexcept { delete static_cast<nb::ndarray<>*>(kept); });
  return nb::make_tuple(NameOf(*dtype),
                        Dimensions(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                        Dimensions(array.stride_ptr(), array.stride_ptr() + array.ndim()),
                        reinterpret_cast<std::uintptr_t>(array.data()),
                        is_gpu ? std::optional(array.device_id()) : std::nullopt, owner);
}

// Each has a name, a shape and a Paddle variable.
using TargetRows = std::vector<std::tuple<nb::bytes, Dimensions, nb::bytes>>;

Model RenamedModel(const Model& model, const std::filesystem::path& table,
                   std::optional<bool> keep_heads, const std::optional<TargetRows>& targets) {
  RenameOptions options{StringOf(table), keep_heads};
  if (targets) {
    RenameTargets& known = options.targets.emplace();
    for (const auto& [name, shape, variable] : *targets)
      known[FromBytes(name)] = {Shape(shape.begin(), shape.end()), FromBytes(variable)};
  }
  return Run([&] { return Rename(model, options); }).model;
}

nb::dict MatchedVariables(const std::vector<nb::bytes>& first,
                          const std::vector<nb::bytes>& second) {
  const auto set_of = [](const std::vector<nb::bytes>& names) {
    std::set<std::string> set;
    for (const nb::bytes& name : names) set.insert(FromBytes(name));
    return set;
  };
  nb::dict matches;
  for (const auto& [a, b] : MatchVariables(set_of(first), set_of(second)))
    matches[ToStr(a)] = ToStr(b);
  return matches;
}

// The model keeps its index, so that the headers are read once, and a pipe can still be loaded.
nb::list SelectedRecords(Model& model, const Selection& selection) {
  return RecordsToPython(RunGuarded([&]() -> absl::StatusOr<std::vector<Record>> {
    LC_ASSIGN_OR_RETURN(RecordList list, ListRecords(model));
    std::vector<Record> all = list.records;
    model = WithRecords(std::move(list), model);
    return Select(std::move(all), selection);
  }));
}

// The arena chooses the size of its pages by timing them, so it must fault them in itself.
absl::Status FaultIn(Arena& arena, std::size_t bytes) {
  const std::size_t blocks = (bytes + Arena::kBlockBytes - 1) / Arena::kBlockBytes;
  return ParallelFor(blocks, std::min(blocks, UsableCpus()), [&](std::size_t block, std::size_t) {
    return arena.Prepare(block * Arena::kBlockBytes, Arena::kBlockBytes);
  });
}

// Host tensors in one arena.
std::vector<DenseTensor> AllocateTensors(
    const Model& model, const std::vector<std::pair<std::string_view, Dimensions>>& specs) {
  constexpr std::size_t kMaxBytes = std::size_t{1} << 62;
  std::vector<std::pair<std::size_t, std::size_t>> ranges;  // Offsets and sizes.
  std::size_t total = 0;
  for (const auto& [dtype, shape] : specs) {
    std::size_t bytes = SizeOf(TargetTypeNamed(dtype));
    for (const std::int64_t size : shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes)) throw std::bad_alloc();
    }
    if (bytes > kMaxBytes || total > kMaxBytes) throw std::bad_alloc();
    ranges.emplace_back(total, bytes);
    total += (bytes / kBufferAlignment + 1) * kBufferAlignment;
  }
  if (specs.empty()) return {};

  RaiseIfError(model.limits.Check(Limit::kMemory, total));
  const std::shared_ptr<Arena> arena = ValueOrRaise(Arena::Create(total));
  std::vector<DenseTensor> tensors;
  for (const auto& [dtype, shape] : specs) {
    const auto [offset, bytes] = ranges[tensors.size()];
    const Buffer buffer = arena->Take(offset, std::max<std::size_t>(bytes, 1));
    tensors.push_back(ValueOrRaise(DenseTensor::FromBuffer(
        TargetTypeNamed(dtype), Shape(shape.begin(), shape.end()), buffer, Place())));
  }
  RaiseIfError(WithoutGil([&] { return FaultIn(*arena, total); }));
  return tensors;
}

nb::list ListOfStrings(const std::vector<std::string>& names) { return ListOfEach(names, ToStr); }

// The targets' floating dtypes that differ from what was stored.
std::vector<DataType> CastTypesOf(const Filled& filled, const TargetList& targets) {
  std::unordered_map<std::string, DataType> stored;
  for (const Record& record : filled.records) stored.emplace(KeyOf(record), record.dtype);
  std::vector<DataType> dtypes;
  for (const TargetTensor& target : targets.tensors) {
    const auto found = stored.find(target.name);
    if (found != stored.end() && found->second != target.dtype && IsFloating(target.dtype))
      dtypes.push_back(target.dtype);
  }
  return dtypes;
}

nb::tuple FillTargets(const Model& model, const TargetList& targets, bool strict,
                      const LoadOptions& load, const Selection& selection, nb::handle progress,
                      nb::handle before_writing) {
  LoadIntoOptions options{.strict = strict, .load = load};
  options.load.selection = selection;
  std::uint64_t total = 0;
  options.load.progress = [&, report = ProgressReporter(progress)](const Progress& now) mutable {
    total = now.total.value_or(0);
    return report(now);
  };
  options.before_writing = [&](const Filled& filled) {
    if (!CallPython([&] { before_writing(ListOfStrings(filled.missing)); }))
      InterruptionScope::Current()->Interrupt();
  };

  const Filled filled = Run([&] { return LoadInto(model, targets.tensors, options); });
  if (filled.overflows > 0)
    WarnAboutOverflows(filled.records[0], filled.overflows, CastTypesOf(filled, targets));
  return nb::make_tuple(ListOfStrings(filled.missing), ListOfStrings(filled.unexpected),
                        ReportOf(filled.report, filled.checked_bytes), total);
}

}  // namespace

void BindFilling(nb::module_& module, nb::class_<Model> model) {
  using nb::arg;
  module.def("target_of_capsule", TargetOfCapsule).def("match_variables", MatchedVariables);
  nb::class_<TargetList>(module, "TargetList")
      .def(nb::init<>())
      .def("add", AddTarget, arg(), arg(), arg(), arg(), arg(), arg().none(), arg());
  model.def("renamed", RenamedModel, arg(), arg().none(), arg().none(), nb::keep_alive<0, 1>())
      .def("selected", SelectedRecords)
      .def("allocate", AllocateTensors)
      .def("load_into", FillTargets, arg(), arg(), arg(), arg(), arg().none(), arg());
}

}  // namespace loadcombine::python
