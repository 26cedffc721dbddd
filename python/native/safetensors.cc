// One safetensors file, for loadcombine.safetensors. Opening it makes no object for each tensor.
#include "convert/formats/safetensors/safetensors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <set>

#include "core/status.h"
#include "python/native/bindings.h"
#include "python/native/loading.h"
#include "serialize/io/background_prefetcher.h"
#include "serialize/load/upcoming_records.h"

namespace loadcombine::python {
namespace {

// A tensor is known by its position in the file. The GIL guards the members that change.
class SafetensorsFile {
 public:
  SafetensorsFile(int descriptor, const nb::bytes& path, bool uint16_as_bfloat16)
      : SafetensorsFile(ValueOrRaise(OpenDescriptor(descriptor, FromBytes(path))),
                        uint16_as_bfloat16) {}
  // Borrows `bytes`.
  SafetensorsFile(const nb::bytes& bytes, bool uint16_as_bfloat16)
      : SafetensorsFile(OpenMemory({bytes.c_str(), bytes.size()}), uint16_as_bfloat16) {}

  nb::list Names() const {
    return ListOfEach(header_.records, [](const Record& record) { return ToStr(KeyOf(record)); });
  }

  nb::object GetMetadata() const {
    if (!header_.metadata) return nb::none();
    return MetadataToPython(*header_.metadata);
  }

  // Each once, as the format spells it.
  std::vector<std::string_view> Types() const {
    std::set<std::string_view> types;
    for (const Record& record : header_.records) types.insert(SafetensorsTypeOf(record));
    return {types.begin(), types.end()};
  }

  // The position, the type as the format spells it, the shape and the size in bytes. Or None.
  nb::object Find(nb::handle name) const {
    const auto found = header_.positions.find(Utf8Of(name));
    if (found == header_.positions.end()) return nb::none();
    const Record& record = header_.records[found->second];
    const Shape shape = ElementShapeOf(record);
    return nb::make_tuple(found->second, SafetensorsTypeOf(record),
                          std::vector(shape.begin(), shape.end()), record.bytes);
  }

  // The tensor's bytes in the file's one mapping, at any alignment, or nothing if it cannot be
  // mapped. Those from `begin` to `end` are read in the background, while the view lives.
  std::optional<DenseTensor> View(std::size_t position, std::uint64_t begin, std::uint64_t end) {
    const Record& record = header_.records.at(position);
    if (!mapping_) mapping_ = source_->Map();
    if (!mapping_) return std::nullopt;

    const auto owner = std::make_shared<Buffer>(*mapping_);
    const std::uint64_t beyond = end - begin == record.bytes ? NoteWholeRead(position) : 0;
    prefetcher_.Request(record.offset + begin, end - begin + beyond, owner);
    Buffer bytes(mapping_->data() + record.offset, record.bytes, [owner](void*) {});
    return ValueOrRaise(DenseTensor::FromBuffer(
        DataType::kUInt8, {static_cast<std::int64_t>(record.bytes)}, std::move(bytes), Place()));
  }

  // A copy of one tensor, or of a slice of it.
  nb::object LoadOne(std::size_t position, const SliceRanges& triples, const LoadOptions& options) {
    Record record = RecordAt(position);
    const std::uint64_t end = record.offset + record.bytes;
    if (!triples.empty()) record = Sliced(record, triples);

    if (LoadedBytes(record) == header_.records[position].bytes) {
      if (predictor_.is_active()) {
        predictor_.NoteLookup(position);
      } else {
        prefetcher_.Request(end, NoteWholeRead(position), source_);
      }
    }
    Loaded loaded = Run([&] { return LoadRecords({record}, options); });
    return ToPython(std::move(loaded.values[0]));
  }

  // Copies of all the tensors, in one load.
  nb::list LoadAll(const LoadOptions& options) const {
    std::vector<Record> records;
    while (records.size() < header_.records.size()) records.push_back(RecordAt(records.size()));
    return LoadValues(std::move(records), options);
  }

 private:
  SafetensorsFile(std::shared_ptr<ByteSource> source, bool uint16_as_bfloat16)
      : source_(std::move(source)),
        header_(Run([&] { return ReadSafetensorsHeader(source_); })),
        uint16_as_bfloat16_(uint16_as_bfloat16),
        prefetcher_(source_),
        predictor_(header_.records, {}),
        run_bytes_(header_.records.size()) {}

  Record RecordAt(std::size_t position) const {
    Record record = header_.records.at(position);
    if (uint16_as_bfloat16_ && record.dtype == DataType::kUInt16)
      record.dtype = DataType::kBFloat16;
    return record;
  }

  // Returns how far to read beyond the tensor. As with the kernel's read-ahead, that grows while
  // the caller goes through the file in order, and is nothing for a tensor on its own.
  std::uint64_t NoteWholeRead(std::size_t position) {
    constexpr std::uint64_t kMaxBytesAhead = 64 << 20;
    const std::uint64_t before = position > 0 ? run_bytes_[position - 1] : 0;
    run_bytes_[position] = before + header_.records[position].bytes;
    return std::min(before, kMaxBytesAhead);
  }

  std::shared_ptr<ByteSource> source_;
  SafetensorsHeader header_;
  bool uint16_as_bfloat16_;
  std::optional<Buffer> mapping_;  // Made for the first view.
  BackgroundPrefetcher prefetcher_;
  LookupPredictor predictor_;             // Takes its place for a file on a network mount.
  std::vector<std::uint64_t> run_bytes_;  // Of the tensors read in a row, up to each one.
};

}  // namespace

void BindSafetensors(nb::module_& module) {
  nb::class_<SafetensorsFile>(module, "SafetensorsFile")
      .def(nb::init<int, const nb::bytes&, bool>())
      .def(nb::init<const nb::bytes&, bool>(), nb::keep_alive<1, 2>())
      .def("names", &SafetensorsFile::Names)
      .def("metadata", &SafetensorsFile::GetMetadata)
      .def("types", &SafetensorsFile::Types)
      .def("find", &SafetensorsFile::Find, nb::arg().none())
      .def("view", &SafetensorsFile::View)
      .def("load_one", &SafetensorsFile::LoadOne)
      .def("load_all", &SafetensorsFile::LoadAll);
}

}  // namespace loadcombine::python
