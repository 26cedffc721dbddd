// The LoadCombine op for ONNX Runtime, as docs/guides/engine-op.md describes it.
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/c/handles.h"

namespace loadcombine::onnxruntime {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kApiVersion = 16;  // The first whose kernels can return an error.
constexpr const char* kRootOption = "loadcombine.root";

const OrtApi* api = nullptr;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Errors travel as exceptions inside this file, and as OrtStatus at its edge.
void Check(OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  if (owned) throw std::runtime_error(api->GetErrorMessage(status));
}

template <typename Work>
OrtStatus* Guarded(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}

// `get` is one of the calls that report a size when given no buffer.
template <typename Get>
std::string StringFrom(Get get) {
  std::size_t size = 0;
  Check(get(nullptr, &size));
  std::string text(size, '\0');
  Check(get(text.data(), &size));
  text.resize(std::strlen(text.c_str()));
  return text;
}

// The path comes from the model, which is not trusted. Symbolic links are resolved first.
fs::path ResolveUnderRoot(const fs::path& path, const fs::path& root) {
  if (root.empty()) {
    throw std::runtime_error(std::string("LoadCombine reads no file until the session option ") +
                             kRootOption +
                             " names a folder; set it before registering the library");
  }
  // Both failures share a message, so that a model cannot learn what exists elsewhere.
  std::error_code absent;
  fs::path resolved = fs::canonical(root / path, absent);
  if (absent || std::mismatch(root.begin(), root.end(), resolved.begin(), resolved.end()).first !=
                    root.end()) {
    throw std::runtime_error("LoadCombine: file_path names no file, or one outside " +
                             root.string());
  }
  return resolved;
}

std::optional<ONNXTensorElementDataType> OnnxTypeOf(int paddle_code) {
  static const std::map<int, ONNXTensorElementDataType> kTypes = {
      {LOADCOMBINE_BOOL, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL},
      {LOADCOMBINE_INT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16},
      {LOADCOMBINE_INT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
      {LOADCOMBINE_INT64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
      {LOADCOMBINE_FLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16},
      {LOADCOMBINE_FLOAT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
      {LOADCOMBINE_FLOAT64, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE},
      {LOADCOMBINE_UINT8, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8},
      {LOADCOMBINE_INT8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8},
      {LOADCOMBINE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16},
      {LOADCOMBINE_FLOAT8_E4M3FN, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN},
      {LOADCOMBINE_FLOAT8_E5M2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2},
      {LOADCOMBINE_UINT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16},
      {LOADCOMBINE_UINT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32},
      {LOADCOMBINE_UINT64, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64}};
  const auto found = kTypes.find(paddle_code);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

// An output as the model declares it.
struct Declared {
  std::string name;
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::vector<std::int64_t> shape;  // Empty for a scalar and for an unknown shape alike.
};

Declared DeclaredOutput(const OrtKernelInfo* info, std::size_t index) {
  Declared output;
  output.name = StringFrom([&](char* text, std::size_t* size) {
    return api->KernelInfo_GetOutputName(info, index, text, size);
  });
  OrtTypeInfo* type = nullptr;
  Check(api->KernelInfo_GetOutputTypeInfo(info, index, &type));
  const Owned<OrtTypeInfo> owned(type, api->ReleaseTypeInfo);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  Check(api->CastTypeInfoToTensorInfo(type, &tensor));
  if (tensor == nullptr) throw std::runtime_error("LoadCombine: every output must be a tensor");
  std::size_t rank = 0;
  Check(api->GetTensorElementType(tensor, &output.type));
  Check(api->GetDimensionsCount(tensor, &rank));
  output.shape.resize(rank);
  Check(api->GetDimensions(tensor, output.shape.data(), rank));
  return output;
}

// The runtime runs the op on every inference, so the file is read once, with the session.
class Kernel {
 public:
  Kernel(const OrtKernelInfo* info, const fs::path& root) {
    const fs::path path =
        ResolveUnderRoot(StringFrom([&](char* text, std::size_t* size) {
                           return api->KernelInfoGetAttribute_string(info, "file_path", text, size);
                         }),
                         root);
    std::int64_t fp16 = 0;
    // The attribute is optional, so an error is ignored.
    api->ReleaseStatus(api->KernelInfoGetAttribute_int64(info, "load_as_fp16", &fp16));

    std::size_t count = 0;
    Check(api->KernelInfo_GetOutputCount(info, &count));
    std::vector<Declared> outputs(count);
    std::vector<loadcombine_spec> specs;
    for (Declared& output : outputs) {
      output = DeclaredOutput(info, specs.size());
      const int rank =
          output.shape.empty() ? LOADCOMBINE_ANY : static_cast<int>(output.shape.size());
      specs.push_back({output.name.c_str(), LOADCOMBINE_DENSE, rank, output.shape.data()});
    }

    const loadcombine_request request{
        .path = path.c_str(), .fp16 = fp16 != 0 ? LOADCOMBINE_FP16_FLOATING : LOADCOMBINE_FP16_OFF};
    if (const c::Error error = c::Load(request, specs, tensors_))
      throw std::runtime_error(error->message);
    for (std::size_t i = 0; i < count; ++i) {
      if (OnnxTypeOf(tensors_[i]->dtype) == outputs[i].type) continue;
      throw std::runtime_error(path.string() + ": record " + std::to_string(i) +
                               " is not of the type that the model declares for that output");
    }
  }

  void Compute(OrtKernelContext* context) const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const loadcombine_value& tensor = *tensors_[i];
      OrtValue* output = nullptr;
      Check(api->KernelContext_GetOutput(context, i, tensor.shape, tensor.rank, &output));
      if (output == nullptr || tensor.bytes == 0) continue;
      void* data = nullptr;
      Check(api->GetTensorMutableData(output, &data));
      std::memcpy(data, tensor.data, tensor.bytes);
    }
  }

 private:
  std::vector<c::Value> tensors_;
};

// The op for one root folder, with the domain that holds it.
class Op : public OrtCustomOp {
 public:
  explicit Op(fs::path root) : OrtCustomOp{}, root_(std::move(root)) {
    version = kApiVersion;
    GetName = [](const OrtCustomOp*) { return "LoadCombine"; };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = [](const OrtCustomOp*) -> std::size_t { return 0; };
    GetOutputTypeCount = [](const OrtCustomOp*) -> std::size_t { return 1; };
    GetOutputType = [](const OrtCustomOp*, std::size_t) {
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    };
    GetOutputCharacteristic = [](const OrtCustomOp*, std::size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
    GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
    CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo* info,
                        void** kernel) {
      return Guarded([&] { *kernel = new Kernel(info, static_cast<const Op*>(op)->root_); });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return Guarded([&] { static_cast<const Kernel*>(kernel)->Compute(context); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
    Check(api->CreateCustomOpDomain("loadcombine", &domain_));
    Check(api->CustomOpDomain_Add(domain_, this));
  }

  OrtCustomOpDomain* domain() const { return domain_; }

 private:
  fs::path root_;
  OrtCustomOpDomain* domain_ = nullptr;
};

void Register(OrtSessionOptions* options) {
  int has_root = 0;
  Check(api->HasSessionConfigEntry(options, kRootOption, &has_root));
  fs::path root;
  if (has_root != 0) {
    root = fs::canonical(StringFrom([&](char* text, std::size_t* size) {
      return api->GetSessionConfigEntry(options, kRootOption, text, size);
    }));
  }
  // Sessions borrow an op without saying for how long, so each stays until the process ends.
  static auto* const ops = new std::map<fs::path, Op>;
  Check(api->AddCustomOpDomain(options, ops->try_emplace(root, root).first->second.domain()));
}

}  // namespace
}  // namespace loadcombine::onnxruntime

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const OrtApiBase* base) {
  namespace ort = loadcombine::onnxruntime;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (ort::api == nullptr) ort::api = base->GetApi(ort::kApiVersion);
  if (ort::api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "LoadCombine needs ONNX Runtime 1.16 or later");
  }
  return ort::Guarded([&] { ort::Register(options); });
}
