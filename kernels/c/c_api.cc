#include <cstddef>
#include <deque>
#include <memory>

#include "core/status.h"
#include "loadcombine/core/cuda_context.h"
#include "loadcombine/loadcombine_c.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine {
namespace {

static_assert(LOADCOMBINE_FP16_FLOATING == static_cast<int>(Fp16::kFloating) &&
              LOADCOMBINE_FP16_LIKE_PADDLE == static_cast<int>(Fp16::kLikePaddle));

static_assert(LOADCOMBINE_MODE_COPY == static_cast<int>(LoadMode::kCopy) &&
              LOADCOMBINE_MODE_MAP == static_cast<int>(LoadMode::kMap) &&
              LOADCOMBINE_MODE_DIRECT == static_cast<int>(LoadMode::kDirect));

struct OwnedError : loadcombine_error {
  std::string text;
};

loadcombine_error out_of_memory = {LOADCOMBINE_RESOURCE_EXHAUSTED, "out of memory"};

loadcombine_error* ErrorOf(const absl::Status& status) {
  try {
    auto* error = new OwnedError{{static_cast<int>(status.code()), nullptr}, Cat(status.message())};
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
      Show(*vocab);
    } else {
      Show(std::get<DenseTensor>(value_));
    }
  }
  OwnedValue(const OwnedValue&) = delete;
  OwnedValue& operator=(const OwnedValue&) = delete;

 private:
  void Show(const Vocab& vocab) {
    for (const auto& [key, id] : vocab) tokens_.push_back({key.data(), key.size(), id});
    kind = LOADCOMBINE_VOCAB;
    token_count = tokens_.size();
    tokens = tokens_.data();
    dropped_tokens = vocab.dropped().size();
  }

  void Show(DenseTensor& tensor) {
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

absl::Status CheckRequest(const loadcombine_request* request, const void* results) {
  if (request == nullptr || request->struct_size != sizeof(loadcombine_request)) {
    return InvalidArgument("the request is null, or its struct_size is not this library's");
  }
  if ((request->count > 0 && (request->specs == nullptr || results == nullptr)) ||
      (request->path == nullptr && request->data == nullptr && request->size > 0)) {
    return InvalidArgument("the request lacks its source, its specs or room for its values");
  }
  if (request->fp16 < LOADCOMBINE_FP16_OFF || request->fp16 > LOADCOMBINE_FP16_LIKE_PADDLE) {
    return InvalidArgument("fp16 is ", request->fp16, ", which is no LOADCOMBINE_FP16 value");
  }
  if (request->mode < LOADCOMBINE_MODE_AUTO || request->mode > LOADCOMBINE_MODE_DIRECT) {
    return InvalidArgument("mode is ", request->mode, ", which is no LOADCOMBINE_MODE value");
  }
  return absl::OkStatus();
}

absl::StatusOr<CUDAContext> ContextFor(const loadcombine_cuda& cuda) {
  CUDAOptions options{.device = cuda.device, .stream = cuda.stream};
  if (cuda.allocate != nullptr) {
    options.upload.pack_bytes = 0;
    options.allocator = [cuda](std::size_t bytes) -> absl::StatusOr<Buffer> {
      if (void* memory = cuda.allocate(cuda.user, bytes)) return Buffer::Borrow(memory, bytes);
      return absl::ResourceExhaustedError(Cat("the caller's allocator refused ", bytes, " bytes"));
    };
  }
  return CUDAContext::Create(std::move(options));
}

std::shared_ptr<ByteSource> MemoryOf(const loadcombine_request& request) {
  return OpenMemory({static_cast<const char*>(request.data), request.size});
}

absl::StatusOr<Loaded> LoadAsAsked(const Model& model, const loadcombine_request& request) {
  std::optional<CUDAContext> gpu;
  if (request.cuda != nullptr) {
    LC_ASSIGN_OR_RETURN(gpu, ContextFor(*request.cuda));
  }
  return Load(model, {.device = gpu ? Device(*gpu) : Device(),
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
  LC_ASSIGN_OR_RETURN(Loaded loaded, LoadAsAsked(model, request));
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
  LC_ASSIGN_OR_RETURN(Loaded loaded, LoadAsAsked(model, request));
  for (const Record& record : loaded.records) {
    if (record.kind == RecordKind::kSelectedRows)
      return Unsupported(Describe(record), ": C has no form for a SelectedRows");
  }
  *result = new OwnedModel(std::move(loaded));
  return absl::OkStatus();
}

template <typename Result>
loadcombine_error* CheckAndServe(const loadcombine_request* request, Result** results) {
  const absl::Status status = WithoutExceptions([&] {
    LC_RETURN_IF_ERROR(CheckRequest(request, static_cast<const void*>(results)));
    return Serve(*request, results);
  });
  return status.ok() ? nullptr : ErrorOf(status);
}

}  // namespace
}  // namespace loadcombine

uint32_t loadcombine_abi_version() { return LOADCOMBINE_ABI_VERSION; }

int loadcombine_can_use_cuda(int32_t device) {
  return loadcombine::CUDAContext::Create({.device = device, .stream = nullptr}).ok() ? 1 : 0;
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
