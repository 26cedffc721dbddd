// Loading, with the GIL released.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "core/checksum.h"
#include "core/platform/file_descriptor.h"
#include "core/status.h"
#include "loadcombine/core/device_registry.h"
#include "python/native/bindings.h"
#include "serialize/format/block_sums.h"

namespace loadcombine::python {
namespace {

// DLPack's device type for memory that a Python allocator may return.
using DeviceArray = nb::ndarray<nb::c_contig, nb::device::cuda>;

absl::StatusOr<Buffer> AllocateWith(nb::handle allocator, const Place& place, std::size_t bytes) {
  DeviceArray array;
  const bool succeeded = CallPython([&] {
    if (!nb::try_cast(allocator(bytes), array, /*convert=*/false) ||
        array.device_id() != place.device || array.nbytes() < bytes) {
      throw nb::type_error(Cat("the allocator must return a writable, contiguous array of ", bytes,
                               " bytes on ", ToString(place))
                               .c_str());
    }
  });
  if (!succeeded) return absl::CancelledError("the allocator raised an exception");
  return Buffer(array.data(), bytes, [array](void*) {});
}

void MakeDevice(OwnedDevice* self, const std::string& backend, int index,
                std::optional<std::uintptr_t> stream, nb::handle allocator) {
  const Place place{backend, index};
  DeviceOptions options;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has a stream as a number.
  if (stream) options.stream = reinterpret_cast<void*>(*stream);
  if (!allocator.is_none()) options.allocator = std::bind_front(AllocateWith, allocator, place);
  new (self) OwnedDevice(Run([&] { return OpenDevice(place, options); }));
}

void MakeOptions(LoadOptions* self, const OwnedDevice* target, bool fp16, int mode, bool verify,
                 std::optional<bool> exact_vocab, std::size_t threads, bool use_io_uring,
                 bool use_reload_history) {
  new (self) LoadOptions{.device = target != nullptr ? target->device() : Device(),
                         .fp16 = fp16 ? Fp16::kFloating : Fp16::kOff,
                         .mode = static_cast<LoadMode>(mode),
                         .check_sums = verify,
                         .threads = threads,
                         .use_io_uring = use_io_uring,
                         .use_reload_history = use_reload_history};
  if (exact_vocab) self->vocab_mode = *exact_vocab ? VocabMode::kByteExact : VocabMode::kNfd;
}

void MakeSelection(Selection* self, const std::optional<std::vector<nb::bytes>>& only, int rank,
                   int ranks, const std::vector<std::pair<nb::bytes, std::optional<int>>>& rules) {
  new (self) Selection{.sharding = {rank, ranks}};
  if (only) {
    self->only.emplace();
    for (const nb::bytes& pattern : *only) self->only->push_back(FromBytes(pattern));
  }
  for (const auto& [pattern, axis] : rules)
    self->sharding.rules.push_back({FromBytes(pattern), axis});
}

void WarnAboutOverflows(const Loaded& loaded) {
  if (loaded.overflows == 0) return;
  nb::module_::import_("loadcombine._errors")
      .attr("warn_about_overflows")(ToStr(loaded.records[0].source->name()), loaded.overflows);
}

nb::list LoadModel(const Model& model, LoadOptions options, const Selection& selection,
                   nb::handle progress) {
  options.selection = selection;
  options.progress = ProgressReporter(progress);
  Loaded loaded = Run([&] { return Load(model, options); });
  WarnAboutOverflows(loaded);
  return ListOfEach(loaded.records, [&](Record& record) {
    Value& value = loaded.values[&record - loaded.records.data()];
    return nb::make_tuple(std::move(record), ToPython(std::move(value)));
  });
}

// The modification time of a local source's file, or of the archive that it lies in. Otherwise 0.
std::int64_t ModificationTimeOf(const ByteSource& source) {
  if (source.is_remote()) return 0;
  absl::StatusOr<FileInfo> info = absl::NotFoundError("");
  if (const std::optional<FileRegion> region = source.file_region()) {
    if (const auto file = FileDescriptor::Duplicate(region->descriptor); file.ok())
      info = file->Info("");
  }
  for (std::filesystem::path path = source.name(); !info.ok() && path.has_relative_path();
       path = path.parent_path()) {
    info = InfoOfPath(path, "");
  }
  return info.ok() && info->kind == PathKind::kFile ? info->modified.count() : 0;
}

// Tells versions of a model apart: by its checksums, or else by its files' sizes and times.
absl::StatusOr<std::uint64_t> FingerprintOf(const Model& model, std::span<const Record> records) {
  std::uint64_t hash = 0;
  const auto add = [&](const auto& items) { hash = Xxh3(std::as_bytes(std::span(items)), hash); };
  bool has_checksums = true;
  for (const Record& record : records) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(&record - records.data()));
    add(KeyOf(record));
    add(record.shape);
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

// What a Reader keeps: the selected records, the metadata and the fingerprint.
nb::tuple ContentsOf(const Model& model, const Selection& selection) {
  Metadata metadata;
  std::uint64_t fingerprint = 0;
  std::vector<Record> records = Run([&] {
    return WithoutExceptions([&]() -> absl::StatusOr<std::vector<Record>> {
      LC_ASSIGN_OR_RETURN(std::vector<Record> all, BuildIndex(model));
      metadata = MetadataOf(model, all);
      LC_ASSIGN_OR_RETURN(fingerprint, FingerprintOf(model, all));
      return Select(std::move(all), selection);
    });
  });

  nb::dict strings;
  for (const auto& [key, value] : metadata) strings[ToStr(key)] = ToStr(value);
  return nb::make_tuple(
      ListOfEach(records, [](Record& record) { return nb::cast(std::move(record)); }), strings,
      fingerprint);
}

nb::object LoadRecord(const Model& model, const Record& record, const LoadOptions& options) {
  Loaded loaded = Run([&] { return LoadRecords({record}, options, model.limits); });
  WarnAboutOverflows(loaded);
  return ToPython(std::move(loaded.values[0]));
}

Record Sliced(const Record& record,
              const std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>>& triples) {
  std::vector<Range> ranges;
  for (const auto& [begin, end, step] : triples) ranges.push_back({begin, end, step});
  return ValueOrRaise(Slice(record, ranges));
}

}  // namespace

void BindLoading(nb::module_& module, nb::class_<Model> model) {
  using nb::arg;
  module.def("parse_place", [](std::string_view text) {
    const std::optional<Place> place = ParsePlace(text);
    return place ? std::optional(std::pair(place->backend, place->device)) : std::nullopt;
  });
  nb::class_<OwnedDevice>(module, "Device")
      .def("__init__", MakeDevice, arg(), arg(), arg().none(), arg().none(),
           nb::keep_alive<1, 5>());
  nb::class_<LoadOptions>(module, "Options")
      .def("__init__", MakeOptions, arg().none(), arg(), arg(), arg(), arg().none(), arg(), arg(),
           arg());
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
      .def_prop_ro("nbytes", LoadedBytes)
      .def_prop_ro("is_in_stream", [](const Record& self) { return !self.source->size(); })
      .def("describe", Describe)
      .def("sliced", Sliced);
}

}  // namespace loadcombine::python
