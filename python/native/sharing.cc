// Reading once for many ranks, with the GIL released. The package _ranks has the collectives.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cstring>
#include <memory>

#include "core/checksum.h"
#include "core/status.h"
#include "loadcombine/convert/nested.h"
#include "python/native/bindings.h"
#include "python/native/loading.h"
#include "serialize/load/shared_read.h"

namespace loadcombine::python {
namespace {

Demand LoadDemand(const Model& model, LoadOptions options, const Selection& selection) {
  options.selection = selection;
  return RunGuarded([&] { return DemandOfLoad(model, options); });
}

Demand StreamDemand(const Model& model, LoadOptions options, const Selection& selection) {
  options.selection = selection;
  return RunGuarded([&] { return DemandOfStream(model, options); });
}

Demand FillDemand(const Model& model, const LoadOptions& load, const Selection& selection,
                  const TargetList& targets, bool strict) {
  LoadIntoOptions options{.strict = strict, .load = load};
  options.load.selection = selection;
  return RunGuarded([&] { return DemandOfLoadInto(model, targets.tensors, options); });
}

nb::tuple DigestsToPython(const Demand& demand) {
  const ModelDigests digests = RunGuarded([&] { return DigestsOf(demand); });
  return nb::make_tuple(digests.layout, digests.checksums, digests.stamps);
}

std::uint64_t StoredBytesOfDemand(const Demand& demand) {
  std::uint64_t bytes = 0;
  for (const Record& record : demand.taken) bytes += record.unsupported ? 0 : LoadedBytes(record);
  return bytes;
}

// Each rank has the fields of a RankWants.
std::shared_ptr<SharedRead> ShareDemand(
    const Demand& demand, const std::vector<std::tuple<nb::bytes, std::size_t, bool>>& fields,
    const LoadOptions& options, std::uint64_t segment_bytes,
    std::optional<std::uint64_t> batch_bytes) {
  std::vector<RankWants> ranks;
  for (const auto& [bytes, copy, hashes] : fields) {
    std::vector<Want> wants(bytes.size() / sizeof(Want));
    if (!wants.empty()) std::memcpy(wants.data(), bytes.data(), wants.size() * sizeof(Want));
    ranks.push_back({std::move(wants), copy, hashes});
  }
  return RunGuarded([&]() -> absl::StatusOr<std::shared_ptr<SharedRead>> {
    LC_ASSIGN_OR_RETURN(SharingPlan plan,
                        PlanSharing(demand.list.records, ranks, {segment_bytes, batch_bytes}));
    return std::make_shared<SharedRead>(demand, std::move(plan), options);
  });
}

// Gives the hash of what was read, if there is another reader's to compare it with.
std::uint64_t ReadAndHashSegment(SharedRead& shared, std::size_t segment) {
  return RunGuarded([&]() -> absl::StatusOr<std::uint64_t> {
    LC_ASSIGN_OR_RETURN(const std::span<const std::byte> bytes, shared.ReadSegment(segment));
    return shared.plan().segments[segment].readers.size() > 1 ? Xxh3(bytes) : 0;
  });
}

bool WaitForRoomWithoutGil(SharedRead& shared, std::size_t segment, double seconds) {
  const std::chrono::duration<double> limit(seconds);
  return WithoutGil([&] { return shared.WaitForRoom(segment, limit); });
}

// The view is valid until the segment is delivered.
nb::object ReserveSegment(SharedRead& shared, std::size_t segment) {
  const std::span<std::byte> bytes = RunGuarded([&] { return shared.Reserve(segment); });
  return Steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes),
                                       PyBUF_WRITE));
}

nb::tuple FirstAndLastKeyIn(const SharedRead& shared, std::size_t segment) {
  const std::vector<SegmentPart>& parts = shared.plan().segments[segment].parts;
  return nb::make_tuple(ToStr(KeyOf(shared.records()[parts.front().record])),
                        ToStr(KeyOf(shared.records()[parts.back().record])));
}

nb::tuple LoadSharedBatch(SharedRead& shared, std::size_t batch, LoadOptions options,
                          const Model& model) {
  options.use_reload_history = false;  // Its batches would pass for reloads.
  return LoadedToPython(
      RunGuarded([&] { return LoadRecords(shared.RecordsOfBatch(batch), options, model.limits); }),
      options);
}

}  // namespace

void BindSharing(nb::module_& module) {
  using nb::arg;
  nb::class_<Demand>(module, "Demand")
      .def_static("of_load", LoadDemand, nb::keep_alive<0, 1>())
      .def_static("of_stream", StreamDemand, nb::keep_alive<0, 1>())
      .def_static("of_load_into", FillDemand, nb::keep_alive<0, 1>())
      .def("wants",
           [](const Demand& self) {
             return nb::bytes(self.wants.data(), self.wants.size() * sizeof(Want));
           })
      .def("digests", DigestsToPython)
      .def("stored_bytes", StoredBytesOfDemand)
      .def("share", ShareDemand, arg(), arg(), arg(), arg().none(), nb::keep_alive<0, 1>());
  nb::class_<SharedRead>(module, "SharedRead")
      .def("readers",
           [](const SharedRead& self) {
             return ListOfEach(self.plan().segments,
                               [](const Segment& segment) { return nb::cast(segment.readers); });
           })
      .def("batch_ends",
           [](const SharedRead& self) {
             return ListOfEach(self.plan().batches,
                               [](const SharedBatch& batch) { return batch.segment_end; });
           })
      .def("keys_in", FirstAndLastKeyIn)
      .def("model", &SharedRead::model)
      .def("nested_model",
           [](SharedRead& self, const NestedModel& nested) {
             return NestedModel{self.model(), nested.tree, nested.arrays};
           })
      .def("load_batch", LoadSharedBatch)
      .def("read_segment", ReadAndHashSegment)
      .def("wait_for_room", WaitForRoomWithoutGil)
      .def("reserve", ReserveSegment)
      .def("deliver", &SharedRead::Deliver)
      .def("set_loading", &SharedRead::SetLoading)
      .def("stop", &SharedRead::Stop);
}

}  // namespace loadcombine::python
