// Loading, with the GIL released.
#include "python/native/loading.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "core/checksum.h"
#include "core/status.h"
#include "loadcombine/core/device_registry.h"
#include "python/native/bindings.h"
#include "serialize/format/block_sums.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/model/local_file_info.h"

namespace loadcombine::python {
namespace {

// The release of memory that a Python object owns. It may run on any thread.
struct DropOwner {
  void operator()(void* /*memory*/) const {
    if (IsFinalizing()) return;  // This thread may not be allowed into the interpreter.
    const nb::gil_scoped_acquire held;
    owner.dec_ref();
  }

  nb::handle owner;
};

// `allocator` returns an address, and the object that keeps the memory there alive.
absl::StatusOr<Buffer> AllocateWith(nb::handle allocator, std::exception_ptr* error,
                                    std::size_t bytes) {
  Buffer memory;
  const bool succeeded = CallPython([&] {
    auto [address, owner] = nb::cast<std::pair<std::uintptr_t, nb::object>>(allocator(bytes));
    if (address == 0) throw nb::value_error("the allocator returned an array with no memory");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has an address as a number.
    memory = Buffer(reinterpret_cast<void*>(address), bytes, DropOwner{owner.release()});
  });
  if (succeeded) return memory;

  const bool is_python_thread = PyGILState_GetThisThreadState() != nullptr;
  if (!is_python_thread) *error = std::exchange(callback_error, nullptr);
  return absl::CancelledError("the allocator raised an exception");
}

void MakeDevice(PythonDevice* self, const std::string& backend, int index,
                std::optional<std::uintptr_t> stream, nb::handle allocator,
                bool one_allocation_per_tensor) {
  const Place place{backend, index};
  auto error = std::make_shared<std::exception_ptr>();
  DeviceOptions options;
  options.one_allocation_per_tensor = one_allocation_per_tensor;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has a stream as a number.
  if (stream) options.stream = reinterpret_cast<void*>(*stream);
  if (!allocator.is_none())
    options.allocator = std::bind_front(AllocateWith, allocator, error.get());
  new (self) PythonDevice{Run([&] { return OpenDevice(place, options); }), std::move(error)};
}

// Python sets the fields that it needs, by name.
void BindLoadOptions(nb::module_& module) {
  nb::class_<LoadOptions>(module, "Options")
      .def(nb::init<>())
      .def_rw("check_sums", &LoadOptions::check_sums)
      .def_rw("verify_mapped", &LoadOptions::verify_mapped)
      .def_rw("map_lazily", &LoadOptions::map_lazily)
      .def_rw("map_alignment", &LoadOptions::map_alignment)
      .def_rw("threads", &LoadOptions::threads)
      .def_rw("use_io_uring", &LoadOptions::use_io_uring)
      .def_rw("use_reload_history", &LoadOptions::use_reload_history)
      .def(
          "set_device",
          [](LoadOptions& self, const PythonDevice& device) {
            self.device = device.owned.device();
          },
          nb::keep_alive<1, 2>())
      .def("set_mode", [](LoadOptions& self, int mode) { self.mode = static_cast<LoadMode>(mode); })
      .def("set_fp16", [](LoadOptions& self) { self.fp16 = Fp16::kFloating; })
      .def("set_dtype",
           [](LoadOptions& self, std::string_view name) { self.dtype = FloatingDtype(name); })
      .def("keep_dtype",
           [](LoadOptions& self, const nb::bytes& pattern) {
             self.keep_dtype.push_back(FromBytes(pattern));
           })
      .def("set_exact_vocab", [](LoadOptions& self, bool is_exact) {
        self.vocab_mode = is_exact ? VocabMode::kByteExact : VocabMode::kNfd;
      });
}

void MakeSelection(Selection* self, const std::optional<std::vector<nb::bytes>>& only, int rank,
                   int ranks, const std::vector<std::pair<nb::bytes, std::optional<int>>>& rules) {
  new (self) Selection{.sharding = {rank, ranks}};
  if (only) self->only = StringsFrom(*only);
  for (const auto& [pattern, axis] : rules)
    self->sharding.rules.push_back({FromBytes(pattern), axis});
}

void WarnAboutOverflowsIn(const Loaded& loaded, const LoadOptions& options) {
  if (loaded.overflows > 0)
    WarnAboutOverflows(loaded.records[0], loaded.overflows, {CastTypeOf(options)});
}

nb::tuple LoadModel(const Model& model, LoadOptions options, const Selection& selection,
                    nb::handle progress) {
  options.selection = selection;
  options.progress = ProgressReporter(progress);
  return LoadedToPython(Run([&] { return Load(model, options); }), options);
}

// The modification time of a local source's file, or of the archive that it lies in. Otherwise 0.
std::int64_t ModificationTimeOf(const ByteSource& source) {
  const std::optional<FileInfo> info = LocalFileInfoOf(source);
  return info ? info->modified.count() : 0;
}

// Tells versions of a model apart: by its checksums, or else by its files' sizes and times.
absl::StatusOr<std::uint64_t> FingerprintOf(const Model& model, std::span<const Record> records) {
  std::uint64_t hash = 0;
  const auto add = [&](const auto& items) { hash = Xxh3(std::as_bytes(std::span(items)), hash); };
  bool has_checksums = true;
  for (const Record& record : records) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(&record - records.data()));
    add(KeyOf(record));
    add(ElementShapeOf(record));
    add(TypeNameOf(record));
    if (record.seal) add(record.seal->block_sums);
    has_checksums &= record.seal != nullptr;
  }
  if (has_checksums) return hash;

  for (const ModelPart& part : model.parts) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    add(std::array<std::uint64_t, 2>{part.source->size().value_or(0),
                                     static_cast<std::uint64_t>(ModificationTimeOf(*part.source))});
  }
  return hash;
}

// What a Reader keeps: the selected records, the metadata, the fingerprint and a LookupPredictor.
nb::tuple ContentsOf(const Model& model, const LoadOptions& options, const Selection& selection) {
  Metadata metadata;
  std::uint64_t fingerprint = 0;
  std::vector<Record> records = RunGuarded([&]() -> absl::StatusOr<std::vector<Record>> {
    LC_ASSIGN_OR_RETURN(std::vector<Record> all, BuildIndex(model));
    metadata = MetadataOf(model, all);
    LC_ASSIGN_OR_RETURN(fingerprint, FingerprintOf(model, all));
    // A lookup cannot tell whether a pattern matches any of the other records.
    if (!options.keep_dtype.empty())
      LC_RETURN_IF_ERROR(Select(all, {.only = options.keep_dtype}).status());
    return Select(std::move(all), selection);
  });

  auto predictor = std::make_unique<LookupPredictor>(records, options);
  return nb::make_tuple(RecordsToPython(std::move(records)), MetadataToPython(metadata),
                        fingerprint, nb::cast(predictor.release(), nb::rv_policy::take_ownership));
}

nb::object LoadRecord(const Model& model, const Record& record, const LoadOptions& options) {
  Loaded loaded = Run([&] { return LoadRecords({record}, options, model.limits); });
  WarnAboutOverflowsIn(loaded, options);
  return ToPython(std::move(loaded.values[0]));
}

}  // namespace

Record Sliced(const Record& record, const SliceRanges& triples) {
  std::vector<Range> ranges;
  for (const auto& [begin, end, step] : triples) ranges.push_back({begin, end, step});
  return ValueOrRaise(SliceElements(record, ranges));
}

nb::list RecordsToPython(std::vector<Record> records) {
  return ListOfEach(records, [](Record& record) { return nb::cast(std::move(record)); });
}

nb::list LoadValues(std::vector<Record> records, LoadOptions options) {
  options.progress = ProgressReporter(nb::handle(Py_None));
  Loaded loaded = Run([&] { return LoadRecords(std::move(records), options); });
  return ListOfEach(loaded.values, [](Value& value) { return ToPython(std::move(value)); });
}

void WarnAboutOverflows(const Record& first, std::uint64_t count,
                        const std::vector<DataType>& dtypes) {
  const nb::list names = ListOfEach(dtypes, [](DataType dtype) { return ToStr(NameOf(dtype)); });
  nb::module_::import_("loadcombine._errors")
      .attr("warn_about_overflows")(ToStr(first.source->name()), count, names);
}

nb::tuple LoadedToPython(Loaded loaded, const LoadOptions& options) {
  WarnAboutOverflowsIn(loaded, options);

  nb::dict copied;
  for (const auto& [index, reason] : loaded.copied)
    copied[ToStr(KeyOf(loaded.records[index]))] = ToStr(reason);
  const nb::list pairs = ListOfEach(loaded.records, [&](Record& record) {
    Value& value = loaded.values[&record - loaded.records.data()];
    return nb::make_tuple(std::move(record), ToPython(std::move(value)));
  });
  return nb::make_tuple(pairs,
                        ReportOf(loaded.report, loaded.checked_bytes, loaded.mapped_bytes, copied));
}

nb::tuple ReportOf(const LoadReport& report, std::uint64_t checked_bytes,
                   std::uint64_t mapped_bytes, const nb::dict& copied) {
  constexpr std::array kMethods = {"buffered", "direct_by_threads", "direct_by_io_uring"};
  return nb::make_tuple(kMethods.at(static_cast<std::size_t>(report.method)), ToStr(report.reason),
                        report.direct_bytes, mapped_bytes, checked_bytes, copied,
                        report.pageable_bytes);
}

void BindLoading(nb::module_& module, nb::class_<Model> model) {
  using nb::arg;
  module.def("parse_place", [](std::string_view text) {
    const std::optional<Place> place = ParsePlace(text);
    return place ? std::optional(std::pair(place->backend, place->device)) : std::nullopt;
  });
  nb::class_<PythonDevice>(module, "Device")
      .def("__init__", MakeDevice, arg(), arg(), arg().none(), arg().none(),
           arg("one_allocation_per_tensor") = false, nb::keep_alive<1, 5>());
  BindLoadOptions(module);
  module.def("prefetch_bytes_for", [](LoadOptions options, const Selection& selection) {
    options.selection = selection;
    return PrefetchBytesFor(options);
  });
  nb::class_<LookupPredictor>(module, "LookupPredictor")
      .def_prop_ro("is_active", &LookupPredictor::is_active)
      .def("note_lookup", &LookupPredictor::NoteLookup);
  nb::class_<Selection>(module, "Selection")
      .def("__init__", MakeSelection, arg().none(), arg(), arg(), arg());
  model.def("load", LoadModel, arg(), arg(), arg().none())
      .def("load_record", LoadRecord)
      .def("contents", ContentsOf)
      .def_prop_ro("first_file", [](const Model& self) {
        return ToStr(self.parts.empty() ? "" : self.parts[0].source->name());
      });
  nb::class_<Record>(module, "Record")
      .def_prop_ro("key", [](const Record& self) { return ToStr(KeyOf(self)); })
      .def_prop_ro("kind", [](const Record& self) { return NameOf(self.kind); })
      .def_prop_ro("dtype", [](const Record& self) { return TypeNameOf(self); })
      .def_prop_ro(
          "shape",
          [](const Record& self) { return std::vector(self.shape.begin(), self.shape.end()); })
      .def_prop_ro("element_shape",
                   [](const Record& self) {
                     const Shape shape = ElementShapeOf(self);
                     return std::vector(shape.begin(), shape.end());
                   })
      .def_prop_ro("is_raw", [](const Record& self) { return self.raw != nullptr; })
      .def_prop_ro("block_elements",
                   [](const Record& self) { return self.raw ? self.raw->type.block_elements : 1; })
      .def_prop_ro("nbytes", LoadedBytes)
      .def_prop_ro("is_in_stream", [](const Record& self) { return !self.source->size(); })
      .def("describe", Describe)
      .def("sliced", Sliced);
}

}  // namespace loadcombine::python
