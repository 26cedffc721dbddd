// Saving straight from the caller's arrays, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "convert/write/save_records.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/core/device_registry.h"
#include "loadcombine/vocab/unicode.h"
#include "python/native/bindings.h"
#include "python/native/nested.h"
#include "python/native/raw_arrays.h"
#include "python/native/writing.h"
#include "serialize/format/raw_types.h"
#include "serialize/save/staged_source.h"
#include "serialize/save/value_records.h"

namespace loadcombine::python {
namespace {

DataType StorableDtype(std::string_view name) {
  const std::optional<DataType> dtype = DataTypeFromName(name);
  if (!dtype) RefuseUnpackedDtype(name);
  if (!dtype) throw nb::type_error(Cat("a combined file cannot hold dtype ", name).c_str());
  return *dtype;
}

DenseTensor Wrap(const Bytes& bytes, std::string_view dtype_name,
                 const std::vector<std::int64_t>& shape, LoD lod) {
  const DataType dtype = StorableDtype(dtype_name);
  // The deleter keeps the array alive. The data is only read.
  Buffer buffer(const_cast<std::uint8_t*>(bytes.data()), bytes.size(), [bytes](void*) {});
  return ValueOrRaise(DenseTensor::FromBuffer(dtype, Shape(shape.begin(), shape.end()),
                                              std::move(buffer), Place(), std::move(lod)));
}

DenseTensor WrapOnGpu(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>& array) {
  const std::optional<DataType> dtype = DataTypeOf(array.dtype());
  if (!dtype) throw nb::type_error("a combined file cannot hold this dtype");
  Buffer buffer(const_cast<void*>(array.data()), array.nbytes(), [array](void*) {});
  return ValueOrRaise(
      DenseTensor::FromBuffer(*dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                              std::move(buffer), {"cuda", array.device_id()}));
}

std::vector<std::optional<std::string>> NamesFrom(const nb::list& list) {
  std::vector<std::optional<std::string>> names;
  for (const nb::handle name : list) {
    names.emplace_back();
    if (!name.is_none()) names.back() = FromBytes(nb::bytes(name));
  }
  return names;
}

// The one deferred tensor of a save that is in memory.
struct LatestCopy {
  const ByteSource* source = nullptr;
  Bytes bytes;
};

// The bytes that a Python function returns when they are first needed.
class DeferredSource final : public StagedSource {
 public:
  // Borrows `copy` and `latest`.
  DeferredSource(nb::handle copy, std::uint64_t size, LatestCopy& latest)
      : StagedSource(kValuesName, size), copy_(copy), latest_(latest) {}

  absl::StatusOr<std::span<const std::byte>> Stage(std::uint64_t offset,
                                                   std::size_t bytes) override {
    const auto make_copy = [&] {
      latest_ = {};
      latest_.bytes = nb::cast<Bytes>(copy_());
      if (latest_.bytes.size() != size())
        throw nb::value_error("a tensor changed its size while it was being saved");
      latest_.source = this;
    };
    if (latest_.source != this && !CallPython(make_copy))
      return absl::CancelledError("a tensor could not be copied");
    return std::as_bytes(std::span(latest_.bytes.data() + offset, bytes));
  }

 private:
  nb::handle copy_;
  LatestCopy& latest_;
};

class Writer {
 public:
  void AddTensor(const DenseTensor& tensor) { values_.emplace_back(TrackPlace(tensor)); }

  void AddDeferred(const nb::object& copy, std::string_view dtype_name,
                   const std::vector<std::int64_t>& shape, LoD lod) {
    Record header{.dtype = StorableDtype(dtype_name),
                  .shape = Shape(shape.begin(), shape.end()),
                  .lod = std::move(lod)};
    header.bytes = ValueOrRaise(ByteSize(header.dtype, header.shape));
    RaiseIfError(CheckLoD(header.lod, header.shape));
    deferred_.push_back({values_.size(), copy, std::move(header)});

    // An empty tensor holds its place.
    values_.emplace_back(ValueOrRaise(DenseTensor::FromBuffer(DataType::kUInt8, {0}, {}, Place())));
  }

  // The value that was added last is the bytes of such a tensor.
  void SetRawTypeOfLast(std::string_view name, const std::vector<std::int64_t>& shape) {
    const std::optional<RawType> type = RawTypeFromName(name);
    if (!type) throw nb::type_error(Cat("no format that is written can hold ", name).c_str());
    Record header;
    RaiseIfError(SetRawType(header, *type, Shape(shape.begin(), shape.end())));
    const bool is_deferred = !deferred_.empty() && deferred_.back().position + 1 == values_.size();
    const auto* tensor = std::get_if<DenseTensor>(&values_.at(values_.size() - 1));
    if (tensor == nullptr ||
        (is_deferred ? deferred_.back().header.shape : tensor->shape()) != header.shape) {
      throw nb::value_error(Cat("its data must have the shape ", ToString(header.shape)).c_str());
    }
    options_.raw.resize(values_.size());
    options_.raw.back() = header.raw;
  }

  void AddSelectedRows(std::vector<std::int64_t> rows, std::int64_t height,
                       const DenseTensor& value) {
    values_.emplace_back(SelectedRows{std::move(rows), height, TrackPlace(value)});
  }

  void AddVocab(const std::vector<nb::bytes>& tokens, const std::vector<std::int32_t>& ids) {
    Vocab vocab(VocabMode::kByteExact);
    for (std::size_t i = 0; i < tokens.size(); ++i)
      vocab.Add({tokens[i].c_str(), tokens[i].size()}, ids.at(i));
    if (!vocab.dropped().empty()) throw nb::value_error("two tokens have the same bytes");
    values_.emplace_back(std::move(vocab));
  }

  void SetIndex(const nb::list& names, const BytePairs& metadata) {
    options_.index = Index{NamesFrom(names), MetadataFrom(metadata)};
  }

  void SetPlainNames(const nb::list& names) { options_.plain_names = NamesFrom(names); }

  void SetTree(const nb::list& nodes) { tree_ = TreeFromPython(nodes); }

  void SetCast(std::optional<std::string_view> dtype, const std::vector<nb::bytes>& keep_dtype) {
    options_.dtype = FloatingDtype(dtype);
    options_.keep_dtype = StringsFrom(keep_dtype);
  }

  void Write(const std::filesystem::path& path, bool fp16, const Limits& limits,
             nb::handle progress) {
    options_.fp16 = fp16 ? Fp16::kFloating : Fp16::kOff;
    options_.limits = limits;
    options_.progress = WriteReporter(progress);
    options_.warn = WarnCaller;
    Run([&]() -> absl::Status {
      LC_ASSIGN_OR_RETURN(const OwnedDevice source, OpenDevice(place_));
      options_.device = source.device();
      return WithoutExceptions([&] { return SaveTo(path); });
    });
  }

 private:
  struct Deferred {
    std::size_t position;
    nb::object copy;
    Record header;
  };

  absl::Status SaveTo(const std::filesystem::path& path) {
    options_.raw.resize(values_.size());
    absl::StatusOr<std::vector<Record>> records = RecordsOfValues(RefsTo(values_), options_);
    if (!records.ok()) return Annotate(Printable(StringOf(path)), records.status());
    for (const auto& [position, copy, header] : deferred_) {
      Record record = header;
      record.source = std::make_shared<DeferredSource>(copy, header.bytes, latest_);
      record.number = position;
      record.name = (*records)[position].name;
      record.raw = (*records)[position].raw;
      (*records)[position] = std::move(record);
    }
    if (tree_) return SaveNestedRecords(*tree_, *std::move(records), path, options_);
    return SaveRecords(*std::move(records), path, options_);
  }

  const DenseTensor& TrackPlace(const DenseTensor& tensor) {
    if (tensor.place().is_cpu()) return tensor;
    if (!place_.is_cpu() && place_ != tensor.place())
      throw nb::value_error("one save takes tensors from one GPU only");
    place_ = tensor.place();
    return tensor;
  }

  std::vector<Value> values_;
  std::vector<Deferred> deferred_;
  std::optional<Tree> tree_;
  LatestCopy latest_;
  SaveOptions options_;
  Place place_;  // Of the tensors that are not on the host.
};

}  // namespace

void BindSaving(nb::module_& module) {
  module.def("wrap", Wrap);
  module.def("wrap_on_gpu", WrapOnGpu, nb::arg().noconvert());
  nb::class_<Writer>(module, "Writer")
      .def(nb::init<>())
      .def("add_tensor", &Writer::AddTensor)
      .def("add_deferred", &Writer::AddDeferred)
      .def("set_raw_type_of_last", &Writer::SetRawTypeOfLast)
      .def("add_selected_rows", &Writer::AddSelectedRows)
      .def("add_vocab", &Writer::AddVocab)
      .def("set_index", &Writer::SetIndex)
      .def("set_plain_names", &Writer::SetPlainNames)
      .def("set_tree", &Writer::SetTree)
      .def("set_cast", &Writer::SetCast, nb::arg().none(), nb::arg())
      .def("write", &Writer::Write, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace loadcombine::python
