// Saving straight from the caller's arrays, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/status.h"
#include "loadcombine/serialize/save.h"
#include "python/native/bindings.h"

namespace loadcombine::python {
namespace {

DenseTensor Wrap(const Bytes& bytes, std::string_view dtype_name,
                 const std::vector<std::int64_t>& shape, LoD lod) {
  const std::optional<DataType> dtype = DataTypeFromName(dtype_name);
  if (!dtype) throw nb::type_error(Cat("a combined file cannot hold dtype ", dtype_name).c_str());
  // The release holds on to the array, which is only read.
  Buffer buffer(const_cast<std::uint8_t*>(bytes.data()), bytes.size(), [bytes](void*) {});
  return ValueOrRaise(DenseTensor::FromBuffer(*dtype, Shape(shape.begin(), shape.end()),
                                              std::move(buffer), Place(), std::move(lod)));
}

class Writer {
 public:
  void AddTensor(const DenseTensor& tensor) { values_.emplace_back(tensor); }

  void AddSelectedRows(std::vector<std::int64_t> rows, std::int64_t height,
                       const DenseTensor& value) {
    values_.emplace_back(SelectedRows{std::move(rows), height, value});
  }

  void AddVocab(const std::vector<nb::bytes>& tokens, const std::vector<std::int32_t>& ids) {
    Vocab vocab(VocabMode::kByteExact);
    for (std::size_t i = 0; i < tokens.size(); ++i)
      vocab.Add({tokens[i].c_str(), tokens[i].size()}, ids.at(i));
    if (!vocab.dropped().empty()) throw nb::value_error("two tokens have the same bytes");
    values_.emplace_back(std::move(vocab));
  }

  void Write(const std::filesystem::path& path, bool fp16) const {
    const absl::Status status = WithoutGil(
        [&] { return Save(RefsTo(values_), path, {.fp16 = fp16 ? Fp16::kFloating : Fp16::kOff}); });
    if (!status.ok()) Raise(status);
  }

 private:
  std::vector<Value> values_;
};

}  // namespace

void BindSaving(nb::module_& module) {
  module.def("wrap", Wrap);
  nb::class_<Writer>(module, "Writer")
      .def(nb::init<>())
      .def("add_tensor", &Writer::AddTensor)
      .def("add_selected_rows", &Writer::AddSelectedRows)
      .def("add_vocab", &Writer::AddVocab)
      .def("write", &Writer::Write);
}

}  // namespace loadcombine::python
