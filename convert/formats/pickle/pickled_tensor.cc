#include "convert/formats/pickle/pickled_tensor.h"

#include <array>
#include <cstring>

#include "convert/formats/pickle/dtensor.h"
#include "convert/views/gatherer.h"
#include "convert/views/payloads.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

struct StorageClass {
  std::string_view name;
  std::optional<DataType> dtype;
  std::string_view quantised_type;
  std::size_t element_bytes = 1;  // Where there is no dtype.
};

constexpr auto kStorageClasses = std::to_array<StorageClass>({
    {"FloatStorage", DataType::kFloat32},
    {"HalfStorage", DataType::kFloat16},
    {"BFloat16Storage", DataType::kBFloat16},
    {"DoubleStorage", DataType::kFloat64},
    {"LongStorage", DataType::kInt64},
    {"IntStorage", DataType::kInt32},
    {"ShortStorage", DataType::kInt16},
    {"CharStorage", DataType::kInt8},
    {"ByteStorage", DataType::kUInt8},
    {"BoolStorage", DataType::kBool},
    {"ComplexFloatStorage", DataType::kComplex64},
    {"ComplexDoubleStorage", DataType::kComplex128},
    {"UntypedStorage"},
    {"QInt8Storage", std::nullopt, "qint8"},
    {"QUInt8Storage", std::nullopt, "quint8"},
    {"QUInt4x2Storage", std::nullopt, "quint4x2"},
    {"QUInt2x4Storage", std::nullopt, "quint2x4"},
    {"QInt32Storage", std::nullopt, "qint32", 4},
});

constexpr auto kNumpyCodes = std::to_array<std::pair<std::string_view, DataType>>({
    {"f4", DataType::kFloat32},
    {"f2", DataType::kFloat16},
    {"f8", DataType::kFloat64},
    {"b1", DataType::kBool},
    {"i1", DataType::kInt8},
    {"i2", DataType::kInt16},
    {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},
    {"u1", DataType::kUInt8},
    {"u2", DataType::kUInt16},
    {"u4", DataType::kUInt32},
    {"u8", DataType::kUInt64},
    {"c8", DataType::kComplex64},
    {"c16", DataType::kComplex128},
});

// "FloatStorage" for the global torch.cuda.FloatStorage.
std::string_view LastPartOf(const Pickled& global) {
  const std::string_view name = global.text().value_or("");
  return name.substr(name.rfind('.') + 1);
}

absl::Status DamagedObject(std::string_view what) {
  return DataLoss(what, " is malformed; the file is damaged");
}

RebuildCall RebuildCallOf(const Pickled& call) {
  return {call.callee(), &call.arguments(), &call.state()};
}

bool IsTorchRebuild(const RebuildCall& call) {
  return call.callee.starts_with("torch._utils._rebuild_");
}

bool IsDenseRebuild(const RebuildCall& call) {
  return call.callee == "torch._utils._rebuild_tensor" ||
         call.callee == "torch._utils._rebuild_tensor_v2" ||
         call.callee == "torch._utils._rebuild_tensor_v3";
}

bool NamesDtype(const RebuildCall& call) { return call.callee.ends_with("_v3"); }

// A tensor on a device with no storage, such as XLA's, is saved by way of a copy on the host: a
// tensor, or in older versions a NumPy array.
bool IsDeviceRebuild(const RebuildCall& call) {
  return call.callee.starts_with("torch._utils._rebuild_device_tensor_") ||
         call.callee == "torch._utils._rebuild_xla_tensor" ||
         call.callee == "torch._utils._rebuild_mlc_tensor";
}

struct NumpyArray {
  const Pickled& shape;
  const Pickled& dtype;
  const Pickled& data;
  bool is_column_major;
  bool has_other_order = false;
  bool is_scalar = false;  // It then has no shape.

  std::string_view code() const { return dtype.arguments()[0].text().value_or("?"); }
};

std::optional<NumpyArray> NumpyArrayOf(const RebuildCall& call) {
  const auto& [callee, arguments, state, device_dtype] = call;
  if (callee == "numpy.core.multiarray._reconstruct" ||
      callee == "numpy._core.multiarray._reconstruct") {
    return NumpyArray{(*state)[1], (*state)[2], (*state)[4], (*state)[3].integer() != 0};
  }
  if (callee == "numpy.core.numeric._frombuffer" || callee == "numpy._core.numeric._frombuffer") {
    const std::optional<std::string_view> order = (*arguments)[3].text();
    return NumpyArray{(*arguments)[2], (*arguments)[1], (*arguments)[0], order == "F",
                      order != "F" && order != "C"};
  }
  return std::nullopt;
}

bool IsPlainRebuild(const RebuildCall& call) { return IsDenseRebuild(call) || NumpyArrayOf(call); }

std::optional<NumpyArray> NumpyScalarOf(const Pickled& object) {
  if (object.callee() != "numpy.core.multiarray.scalar" &&
      object.callee() != "numpy._core.multiarray.scalar")
    return std::nullopt;
  return NumpyArray{.shape = object,
                    .dtype = object.arguments()[0],
                    .data = object.arguments()[1],
                    .is_column_major = false,
                    .is_scalar = true};
}

absl::StatusOr<DataType> DataTypeOf(const NumpyArray& array) {
  const std::optional<DataType> dtype = DataTypeOfNumpyCode(array.code());
  if (!dtype) {
    return Unsupported("NumPy's type \"", Printable(array.code()), "\" is not supported");
  }
  const std::optional<std::string_view> order = array.dtype.state()[1].text();
  if (order != "<" && order != "|") return Unsupported("big-endian arrays are not supported");
  return *dtype;
}

absl::StatusOr<Record> ReadNumpyArray(const NumpyArray& array, const PickledFile& file,
                                      const Limits& limits) {
  if (array.has_other_order)
    return Unsupported("the array's axes are permuted; save it with protocol 4");
  Record record{.source = file.pickle, .range_checksums = file.pickle_checksums};
  LC_ASSIGN_OR_RETURN(record.dtype, DataTypeOf(array));
  if (!array.is_scalar) {
    LC_ASSIGN_OR_RETURN(record.shape, ReadPickledShape(array.shape, limits));
  }
  LC_ASSIGN_OR_RETURN(const std::uint64_t bytes, ByteSize(record.dtype, record.shape));

  // Protocol 2 has no bytes, so they are text to be encoded, or a call with no argument if empty.
  const bool is_text =
      array.data.callee() == "_codecs.encode" && array.data.arguments()[1].text() == "latin1";
  const Pickled& data = is_text ? array.data.arguments()[0] : array.data;
  const bool is_empty = data.callee() == "builtins.bytes" && data.arguments().items().empty();
  if (data.kind() != (is_text ? Pickled::Kind::kText : Pickled::Kind::kBytes) && !is_empty)
    return DamagedObject("the array's data");

  record.header_offset = record.offset = data.offset();
  record.bytes = data.string_bytes();
  if (record.bytes < bytes || record.bytes - bytes > (is_text ? bytes : 0)) {
    return DataLoss("shape ", ToString(record.shape), " needs ", Counted(bytes, "byte"),
                    " but has ", record.bytes, "; the file is damaged");
  }

  if (is_text) record = DecodedFromLatin1(std::move(record), bytes);

  if (array.is_column_major) record.view = ColumnMajorView(record);
  return record;
}

absl::StatusOr<Record> ReadTorchTensor(const RebuildCall& call, const PickledFile& file,
                                       const Limits& limits) {
  const bool names_dtype = NamesDtype(call);
  const Pickled& arguments = *call.arguments;
  if (!arguments[names_dtype ? 7 : 6].items().empty()) {
    return Unsupported(
        "this is a conjugated or negated view; call resolve_conj() and resolve_neg() before "
        "saving");
  }
  if (arguments[0].callee() == "torch.storage._load_from_bytes")
    return Unsupported("this was written by pickle.dump; use torch.save instead");

  LC_ASSIGN_OR_RETURN(const StorageId id, ParseStorageId(arguments[0]));
  LC_ASSIGN_OR_RETURN(Record record, ReadPickledStorage(id, file));

  record.dtype = id.dtype.value_or(DataType::kUInt8);
  if (names_dtype ? !SetTorchType(record, LastPartOf(arguments[6])) : !id.dtype) {
    return Unsupported("the type ", Printable(arguments[6].text().value_or("of its storage")),
                       " is not supported");
  }
  LC_ASSIGN_OR_RETURN(record.shape, ReadPickledShape(arguments[2], limits));
  LC_RETURN_IF_ERROR(ByteSize(record.dtype, record.shape).status());
  LC_RETURN_IF_ERROR(CheckRawElements(record));
  LC_ASSIGN_OR_RETURN(const Shape strides, ReadPickledShape(arguments[3], limits));
  LC_ASSIGN_OR_RETURN(record.view,
                      ViewWithin(record, arguments[1].integer().value_or(-1), strides));
  return record;
}

// NumPy has no bfloat16, so such a tensor was widened to float32.
absl::StatusOr<Record> AsOnDevice(Record record, const Pickled& device_dtype) {
  const std::optional<DataType> dtype = DataTypeFromName(LastPartOf(device_dtype));
  if (dtype == record.dtype) return record;
  if (dtype == DataType::kBFloat16 && record.dtype == DataType::kFloat32)
    return WithCastElements(Gatherer().Resolve(std::move(record)), *dtype);
  return Unsupported("it was saved from a device as ", NameOf(record.dtype), ", and a cast to ",
                     Printable(device_dtype.text().value_or("?")), " is not supported");
}

// What is known of a tensor that cannot be loaded.
struct TensorOutline {
  std::string type;
  const Pickled* shape = nullptr;
  std::string reason;  // Empty for a dense tensor, whose reader gives it.
};

std::string TypeOfStorage(const Pickled& id) {
  for (const StorageClass& each : kStorageClasses) {
    if (each.name != LastPartOf(id[0][1])) continue;
    if (each.dtype) return Cat(NameOf(*each.dtype));
    if (!each.quantised_type.empty()) return Cat(each.quantised_type);
  }
  return "unknown";
}

TensorOutline OutlineOfTorchTensor(const RebuildCall& call) {
  const Pickled& arguments = *call.arguments;
  const auto is = [&](std::string_view part) { return call.callee.find(part) != call.callee.npos; };
  if (IsDenseRebuild(call)) {
    return {NamesDtype(call) ? Cat(LastPartOf(arguments[6])) : TypeOfStorage(arguments[0]),
            &arguments[2]};
  }
  if (is("_qtensor")) {
    return {TypeOfStorage(arguments[0]), &arguments[2],
            "this form of a quantised tensor is not supported; call dequantize() before saving"};
  }
  if (is("_sparse")) {
    const Pickled& parts = arguments[1];  // One or two tensors of indices, the values, the shape.
    return {"sparse", &parts[IsPickledTensor(parts[2]) ? 3 : 2],
            "this form of a sparse tensor is not supported; call to_dense() before saving"};
  }
  if (is("_meta_")) {
    return {"meta", &arguments[1], "this tensor is on the meta device, and so has no values"};
  }
  if (IsDeviceRebuild(call)) {
    return {
        "device", nullptr,
        Cat("this tensor was saved from the device ", Printable(arguments[2].text().value_or("?")),
            " in a form that is not supported; call cpu() before saving")};
  }
  if (is("_wrapper_subclass")) {
    return {Cat(LastPartOf(arguments[0])), &arguments[2],
            Cat("this is a ", Printable(arguments[0].text().value_or("?")),
                ", and such subclasses of Tensor are not supported; save plain tensors")};
  }
  return {"unknown", nullptr,
          Cat("this tensor is made by ", Printable(call.callee), ", which is not supported")};
}

TensorOutline OutlineOf(const Pickled& object) {
  if (object.kind() != Pickled::Kind::kCall)
    return {"storage", nullptr, "this is a storage, not a tensor"};
  const RebuildCall call = Unwrapped(object);
  if (const std::optional<NumpyArray> array = NumpyArrayOf(call))
    return {Cat(array->code()), &array->shape};
  if (IsTorchRebuild(call)) return OutlineOfTorchTensor(call);

  const std::string name = object.callee().empty() ? "object" : Cat(object.callee());
  return {name.substr(name.rfind('.') + 1), nullptr,
          Cat("this is a whole ", Printable(name),
              " with tensors inside, and objects other than modules are not supported; "
              "save its state_dict() instead")};
}

// The bytes of a short string, which protocol 2 writes as Latin-1 text to be encoded.
std::string ShortBytesOf(const Pickled& object) {
  if (object.callee() != "_codecs.encode") return Cat(object.text().value_or(""));
  const std::string_view text = object.arguments()[0].text().value_or("");
  std::string bytes;
  if (FindInvalidUtf8(text)) return bytes;
  for (std::size_t at = 0; at < text.size();) {
    const auto [point, length] = CharacterAt(text, at);
    bytes += static_cast<char>(point);
    at += length;
  }
  return bytes;
}

}  // namespace

bool IsStorageId(const Pickled& object) {
  return object.kind() == Pickled::Kind::kPersistentId && object[0][0].text() != "module";
}

absl::StatusOr<StorageId> ParseStorageId(const Pickled& id) {
  const Pickled& fields = id[0];  // "storage", its class, its key, its device, its count.
  const std::optional<std::string_view> key = fields[2].text();
  const std::int64_t count = fields[4].integer().value_or(-1);
  if (id.kind() != Pickled::Kind::kPersistentId || fields[0].text() != "storage" || !key ||
      count < 0 || count > INT64_MAX / 16) {
    return DamagedObject("a reference to a storage");
  }
  if (fields[5].kind() != Pickled::Kind::kNone) {
    return Unsupported(
        "views of storages, from before PyTorch 0.4, are not supported; save it again with a later "
        "one");
  }
  for (const auto& [name, dtype, quantised_type, element_bytes] : kStorageClasses) {
    if (name != LastPartOf(fields[1])) continue;
    return StorageId{*key, dtype, static_cast<std::uint64_t>(count),
                     count * (dtype ? SizeOf(*dtype) : element_bytes)};
  }
  return Unsupported("the storage class ", Printable(fields[1].text().value_or("?")),
                     " is not supported");
}

absl::StatusOr<Record> ReadPickledStorage(const StorageId& id, const PickledFile& file) {
  const StorageBytes* storage = file.find_storage ? file.find_storage(id.key) : nullptr;
  if (storage == nullptr) {
    return DataLoss("its storage \"", Printable(id.key),
                    "\" is not in the file, which is incomplete or damaged");
  }
  if (storage->bytes != id.bytes) {
    return DataLoss("its storage has ", Counted(storage->bytes, "byte"), " where ", id.bytes,
                    " are expected; the file is damaged");
  }
  return RecordOfStorage(*storage);
}

RebuildCall Unwrapped(const Pickled& object) {
  constexpr int kMaxWrappers = 4;
  RebuildCall call = RebuildCallOf(object);
  for (int i = 0; i < kMaxWrappers; ++i) {
    const Pickled& arguments = *call.arguments;
    if (call.callee.starts_with("torch._utils._rebuild_parameter")) {
      call = RebuildCallOf(arguments[0]);
    } else if (call.callee.starts_with("torch._tensor._rebuild_from_type")) {
      call = {arguments[0].text().value_or(""), &arguments[2], call.state};
    } else if (call.callee == "builtins.tuple") {
      call = RebuildCallOf(arguments[0][1]);
    } else if (call.callee == "builtins.eval" && arguments[0].text() == "data" &&
               arguments[1].items().size() == 2) {
      call = RebuildCallOf(arguments[1].Find("data"));
    } else if (IsDeviceRebuild(call) && IsPlainRebuild(RebuildCallOf(arguments[0]))) {
      call = RebuildCallOf(arguments[0]);
      call.device_dtype = &arguments[1];
    } else {
      break;
    }
  }
  return call;
}

bool IsPickledTensor(const Pickled& object) {
  if (object.kind() != Pickled::Kind::kCall) return false;
  const RebuildCall call = Unwrapped(object);
  return IsTorchRebuild(call) || NumpyArrayOf(call);
}

bool IsNumpyNumber(const Pickled& object) {
  const std::optional<NumpyArray> scalar = NumpyScalarOf(object);
  return scalar && DataTypeOf(*scalar).ok();
}

bool IsNonNumericArray(const Pickled& object) {
  const std::optional<NumpyArray> array = NumpyArrayOf(Unwrapped(object));
  return array && array->code().find_first_of("OSU") == 0;
}

bool IsDenseTensor(const Pickled& object) {
  return IsPlainRebuild(Unwrapped(object)) || IsNumpyNumber(object);
}

bool IsPaddleTensor(const Pickled& object) {
  return (object.callee() == "builtins.tuple" || object.callee() == "builtins.eval") &&
         IsPickledTensor(object);
}

std::vector<const Pickled*> AttributesOf(const Pickled& object) {
  // With __slots__, a state is a pair of maps.
  const bool has_state_argument = object.callee().starts_with("torch._tensor._rebuild_from_type") ||
                                  object.callee() == "torch._utils._rebuild_parameter_with_state";
  const Pickled& state = has_state_argument ? object.arguments()[3] : object.state();
  if (state.kind() == Pickled::Kind::kMap) return {&state};
  std::vector<const Pickled*> maps;
  for (const Pickled* part : {&state[0], &state[1]}) {
    if (part->kind() == Pickled::Kind::kMap) maps.push_back(part);
  }
  return maps;
}

std::optional<std::string> TextOfNumpyScalar(const Pickled& object) {
  const std::optional<NumpyArray> scalar = NumpyScalarOf(object);
  if (!scalar) return std::nullopt;
  const std::string_view code = scalar->code();
  const std::string bytes = ShortBytesOf(scalar->data);
  if (scalar->dtype.state()[1].text() == ">" || bytes.empty()) return std::nullopt;

  if (code.starts_with('S')) return bytes;
  if (code.starts_with('U')) {
    std::u32string characters(bytes.size() / sizeof(char32_t), U'\0');
    std::memcpy(characters.data(), bytes.data(), characters.size() * sizeof(char32_t));
    return EncodeExactly(characters);
  }

  if (code.find_first_of("iub") != 0 || bytes.size() > sizeof(std::int64_t)) return std::nullopt;
  const bool is_negative = code[0] == 'i' && (bytes.back() & 0x80) != 0;
  std::int64_t value = is_negative ? -1 : 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return is_negative ? Cat(value) : Cat(static_cast<std::uint64_t>(value));
}

const Pickled* IdentityOfTensor(const Pickled& object) {
  const RebuildCall call = Unwrapped(object);
  return call.state->kind() == Pickled::Kind::kNone || IsTorchRebuild(call) ? call.arguments
                                                                            : call.state;
}

absl::StatusOr<Record> ReadPickledTensor(const Pickled& object, const PickledFile& file,
                                         const Limits& limits) {
  if (const std::optional<NumpyArray> scalar = NumpyScalarOf(object))
    return ReadNumpyArray(*scalar, file, limits);
  if (IsPickledDTensor(object)) return ReadPickledDTensor(object, file, limits);

  std::string reason;
  if (IsDenseTensor(object)) {
    const RebuildCall call = Unwrapped(object);
    const std::optional<NumpyArray> array = NumpyArrayOf(call);
    absl::StatusOr<Record> record =
        array ? ReadNumpyArray(*array, file, limits) : ReadTorchTensor(call, file, limits);
    if (record.ok() && call.device_dtype != nullptr)
      record = AsOnDevice(*std::move(record), *call.device_dtype);
    if (record.ok() || ErrorKindOf(record.status()) != ErrorKind::kUnsupported) return record;
    reason = Cat(record.status().message());
  }

  const TensorOutline outline = OutlineOf(object);
  const absl::StatusOr<Shape> shape = outline.shape != nullptr
                                          ? ReadPickledShape(*outline.shape, limits)
                                          : DamagedObject("a shape");
  Record record = UnsupportedRecord(file.pickle, Printable(outline.type), reason + outline.reason,
                                    shape.ok() ? std::optional(*shape) : std::nullopt);
  record.header_offset = object.offset();
  return record;
}

absl::StatusOr<Shape> ReadPickledShape(const Pickled& object, const Limits& limits) {
  const Pickled& sizes = object.callee() == "torch.Size" ? object.arguments()[0] : object;
  if (sizes.kind() != Pickled::Kind::kSequence) return DamagedObject("a shape");
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, sizes.items().size()));
  Shape shape;
  for (const Pickled* size : sizes.items()) {
    if (shape.emplace_back(size->integer().value_or(-1)) < 0) return DamagedObject("a shape");
  }
  return shape;
}

std::optional<DataType> DataTypeOfNumpyCode(std::string_view code) {
  for (const auto& [each, dtype] : kNumpyCodes) {
    if (each == code) return dtype;
  }
  return std::nullopt;
}

std::optional<std::string_view> NumpyCodeOf(DataType dtype) {
  for (const auto& [code, each] : kNumpyCodes) {
    if (each == dtype) return code;
  }
  return std::nullopt;
}

std::optional<std::string_view> PdparamsCodeOf(DataType dtype) {
  if (dtype == DataType::kUInt16 || dtype == DataType::kUInt32 || dtype == DataType::kUInt64)
    return std::nullopt;
  return NumpyCodeOf(dtype == DataType::kBFloat16 ? DataType::kUInt16 : dtype);
}

}  // namespace loadcombine
