#include <algorithm>
#include <cstddef>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/status.h"
#include "loadcombine/core/device_registry.h"
#include "loadcombine/loadcombine_c.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine {
namespace {

static_assert(LOADCOMBINE_FP16_FLOATING == static_cast<int>(Fp16::kFloating) &&
              LOADCOMBINE_FP16_LIKE_PADDLE == static_cast<int>(Fp16::kLikePaddle));

static_assert(LOADCOMBINE_MODE_COPY == static_cast<int>(LoadMode::kCopy) &&
              LOADCOMBINE_MODE_MAP == static_cast<int>(LoadMode::kMap) &&
              LOADCOMBINE_MODE_DIRECT == static_cast<int>(LoadMode::kDirect));

static_assert(LOADCOMBINE_ERROR_OTHER == static_cast<int>(ErrorKind::kOther) &&
              LOADCOMBINE_ERROR_MISSING == static_cast<int>(ErrorKind::kMissing) &&
              LOADCOMBINE_ERROR_TRUNCATED == static_cast<int>(ErrorKind::kTruncated) &&
              LOADCOMBINE_ERROR_DAMAGED == static_cast<int>(ErrorKind::kDamaged) &&
              LOADCOMBINE_ERROR_CHANGED == static_cast<int>(ErrorKind::kChanged) &&
              LOADCOMBINE_ERROR_MISMATCHED == static_cast<int>(ErrorKind::kMismatched) &&
              LOADCOMBINE_ERROR_UNSUPPORTED == static_cast<int>(ErrorKind::kUnsupported) &&
              LOADCOMBINE_ERROR_OVER_LIMIT == static_cast<int>(ErrorKind::kOverLimit));

// The first release's request ended with `cuda`. Old binaries pass this size, so it never changes.
constexpr std::size_t kFirstRequestBytes = offsetof(loadcombine_request, cuda) + sizeof(void*);
// A larger size is taken for an uninitialised one, and is not read.
constexpr std::size_t kMaxRequestBytes = 4096;

struct OwnedError : loadcombine_error {
  std::string text;
};

// Returned when there is no memory for another error.
loadcombine_error out_of_memory = {LOADCOMBINE_RESOURCE_EXHAUSTED, "out of memory",
                                   LOADCOMBINE_ERROR_OTHER};

loadcombine_error* ErrorOf(const absl::Status& status) {
  try {
    const auto kind = static_cast<int>(ErrorKindOf(status));
    auto* error = new OwnedError{{status.raw_code(), nullptr, kind}, Cat(status.message())};
    error->message = error->text.c_str();
    return error;
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

class OwnedValue : public loadcombine_value {
 public:
  explicit OwnedValue(Value value) : loadcombine_value{}, value_(std::move(value)) {
    if (const auto* vocab = std::get_if<Vocab>(&value_)) {
      Expose(*vocab);
    } else {
      Expose(std::get<DenseTensor>(value_));
    }
  }
  OwnedValue(const OwnedValue&) = delete;
  OwnedValue& operator=(const OwnedValue&) = delete;

 private:
  void Expose(const Vocab& vocab) {
    for (const auto& [key, id] : vocab) tokens_.push_back({key.data(), key.size(), id});
    kind = LOADCOMBINE_VOCAB;
    token_count = tokens_.size();
    tokens = tokens_.data();
    dropped_tokens = vocab.dropped().size();
  }

  void Expose(DenseTensor& tensor) {
    for (const auto& offsets : tensor.lod()) levels_.push_back({offsets.data(), offsets.size()});
    kind = LOADCOMBINE_DENSE;
    dtype = static_cast<int>(tensor.dtype());
    rank = tensor.shape().size();
    shape = tensor.shape().data();
    lod_levels = levels_.size();
    lod = levels_.data();
    data = tensor.data();
    bytes = tensor.nbytes();
  }

  Value value_;
  std::vector<loadcombine_lod_level> levels_;
  std::vector<loadcombine_token> tokens_;
};

class OwnedModel : public loadcombine_model {
 public:
  explicit OwnedModel(Loaded loaded) : loadcombine_model{} {
    for (const Record& record : loaded.records)
      name_list_.push_back(names_.emplace_back(KeyOf(record)).c_str());
    for (Value& value : loaded.values)
      value_list_.push_back(&values_.emplace_back(std::move(value)));
    count = values_.size();
    names = name_list_.data();
    values = value_list_.data();
  }

 private:
  // A deque's elements never move.
  std::deque<std::string> names_;
  std::deque<OwnedValue> values_;
  std::vector<const char*> name_list_;
  std::vector<const loadcombine_value*> value_list_;
};

absl::StatusOr<RecordSpec> SpecOf(const loadcombine_spec& given) {
  if ((given.kind != LOADCOMBINE_DENSE && given.kind != LOADCOMBINE_VOCAB) ||
      (given.rank > 0 && given.shape == nullptr)) {
    return InvalidArgument("a spec has an unknown kind, or a rank and no shape");
  }
  RecordSpec spec{given.kind == LOADCOMBINE_VOCAB ? RecordKind::kVocab : RecordKind::kDense};
  if (given.name != nullptr) spec.name = given.name;
  if (given.rank >= 0) spec.shape.emplace(given.shape, given.shape + given.rank);
  return spec;
}

// The caller's struct may come from an older or a newer header. This follows the rules of Linux's
// copy_struct_from_user: missing fields are zero, and unknown fields must be zero.
absl::StatusOr<loadcombine_request> CopyRequest(const loadcombine_request* given) {
  if (given == nullptr) return InvalidArgument("the request is null");
  const std::size_t size = given->struct_size;
  if (size < kFirstRequestBytes || size > kMaxRequestBytes)
    return InvalidArgument("struct_size is ", size, "; set it to sizeof(loadcombine_request)");

  loadcombine_request request{};
  const std::span bytes(reinterpret_cast<const char*>(given), size);
  const std::size_t known = std::min(size, sizeof(request));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    return WithErrorKind(
        ErrorKind::kUnsupported,
        InvalidArgument("the request sets a field that this library is too old to "
                        "know: its struct_size is ",
                        size, ", and only the first ", known, " bytes may be nonzero"));
  }
  std::memcpy(&request, given, known);
  return request;
}

absl::Status CheckRequest(const loadcombine_request& request, const void* results) {
  if ((request.count > 0 && (request.specs == nullptr || results == nullptr)) ||
      (request.path == nullptr && request.data == nullptr && request.size > 0)) {
    return InvalidArgument("the request lacks its source, its specs or room for its values");
  }
  if (request.fp16 < LOADCOMBINE_FP16_OFF || request.fp16 > LOADCOMBINE_FP16_LIKE_PADDLE)
    return InvalidArgument("fp16 is ", request.fp16, ", which is not a LOADCOMBINE_FP16 value");
  if (request.mode < LOADCOMBINE_MODE_AUTO || request.mode > LOADCOMBINE_MODE_DIRECT)
    return InvalidArgument("mode is ", request.mode, ", which is not a LOADCOMBINE_MODE value");
  return absl::OkStatus();
}

absl::StatusOr<OwnedDevice> DeviceFor(const loadcombine_cuda* gpu) {
  if (gpu == nullptr) return OpenDevice(Place());
  DeviceOptions options{.stream = gpu->stream};
  if (gpu->allocate != nullptr) {
    options.one_allocation_per_tensor = true;
    options.allocator = [gpu](std::size_t bytes) -> absl::StatusOr<Buffer> {
      if (void* memory = gpu->allocate(gpu->user, bytes)) return Buffer::Borrow(memory, bytes);
      return absl::ResourceExhaustedError(Cat("the caller's allocator refused ", bytes, " bytes"));
    };
  }
  return OpenDevice({"cuda", gpu->device}, options);
}

std::shared_ptr<ByteSource> MemoryOf(const loadcombine_request& request) {
  return OpenMemory({static_cast<const char*>(request.data), request.size});
}

absl::StatusOr<Loaded> LoadAsRequested(const Model& model, const loadcombine_request& request) {
  LC_ASSIGN_OR_RETURN(const OwnedDevice target, DeviceFor(request.cuda));
  return Load(model, {.device = target.device(),
                      .fp16 = static_cast<Fp16>(request.fp16),
                      .mode = static_cast<LoadMode>(request.mode),
                      .vocab_mode = VocabMode::kNfd});
}

absl::Status Serve(const loadcombine_request& request, loadcombine_value** values) {
  ModelPart part{nullptr, std::vector<RecordSpec>()};
  for (const loadcombine_spec& spec : std::span(request.specs, request.count)) {
    LC_ASSIGN_OR_RETURN(part.expected->emplace_back(), SpecOf(spec));
  }
  LC_ASSIGN_OR_RETURN(part.source,
                      request.path != nullptr ? OpenFile(request.path) : MemoryOf(request));
  Model model;
  model.parts.push_back(std::move(part));
  LC_ASSIGN_OR_RETURN(Loaded loaded, LoadAsRequested(model, request));

  // `values` is written only once nothing more can fail.
  std::vector<std::unique_ptr<OwnedValue>> owned;
  for (Value& value : loaded.values)
    owned.push_back(std::make_unique<OwnedValue>(std::move(value)));
  for (std::size_t i = 0; i < owned.size(); ++i) values[i] = owned[i].release();
  return absl::OkStatus();
}

absl::Status Serve(const loadcombine_request& request, loadcombine_model** result) {
  if (request.count > 0 || result == nullptr)
    return InvalidArgument("a request for a whole model has no specs, and needs room for it");
  LC_ASSIGN_OR_RETURN(const Model model, request.path != nullptr ? OpenModel(request.path)
                                                                 : OpenModel(MemoryOf(request)));
  LC_ASSIGN_OR_RETURN(Loaded loaded, LoadAsRequested(model, request));
  for (const Record& record : loaded.records) {
    if (record.kind == RecordKind::kSelectedRows)
      return Unsupported(Describe(record), ": the C interface cannot return a SelectedRows");
  }
  *result = new OwnedModel(std::move(loaded));
  return absl::OkStatus();
}

template <typename Result>
loadcombine_error* CheckAndServe(const loadcombine_request* given, Result** results) {
  const absl::Status status = WithoutExceptions([&] {
    LC_ASSIGN_OR_RETURN(const loadcombine_request request, CopyRequest(given));
    LC_RETURN_IF_ERROR(CheckRequest(request, static_cast<const void*>(results)));
    return Serve(request, results);
  });
  return status.ok() ? nullptr : ErrorOf(status);
}

}  // namespace
}  // namespace loadcombine

uint32_t loadcombine_abi_version() { return LOADCOMBINE_ABI_VERSION; }

int loadcombine_can_use_cuda(int32_t device) {
  return loadcombine::OpenDevice({"cuda", device}, {.stream = nullptr}).ok() ? 1 : 0;
}

const char* loadcombine_error_kind_name(int32_t kind) {
  if (kind < 0 || kind > LOADCOMBINE_ERROR_OVER_LIMIT) kind = LOADCOMBINE_ERROR_OTHER;
  return NameOf(static_cast<loadcombine::ErrorKind>(kind)).data();  // A view of a literal.
}

void loadcombine_error_free(loadcombine_error* error) {
  if (error != &loadcombine::out_of_memory) delete static_cast<loadcombine::OwnedError*>(error);
}

void loadcombine_value_free(loadcombine_value* value) {
  delete static_cast<loadcombine::OwnedValue*>(value);
}

loadcombine_error* loadcombine_load(const loadcombine_request* request,
                                    loadcombine_value** values) {
  return loadcombine::CheckAndServe(request, values);
}

void loadcombine_model_free(loadcombine_model* model) {
  delete static_cast<loadcombine::OwnedModel*>(model);
}

loadcombine_error* loadcombine_load_model(const loadcombine_request* request,
                                          loadcombine_model** model) {
  return loadcombine::CheckAndServe(request, model);
}
