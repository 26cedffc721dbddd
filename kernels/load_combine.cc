#include "loadcombine/kernels/load_combine.h"

#include <istream>

#include "core/status.h"
#include "loadcombine/serialize/load.h"
#include "serialize/diagnosis/diagnosis.h"

namespace loadcombine::internal {
namespace {

// Where a value goes. Assigning to any of these cannot fail.
using Target = std::variant<DenseTensor*, Vocab*, RawTensor*>;

absl::StatusOr<Target> TargetOf(const Output& output) {
  if (std::visit([](const auto* pointer) { return pointer == nullptr; }, output)) {
    return InvalidArgument("the pointer is null");
  }
  if (const auto* tensor = std::get_if<DenseTensor*>(&output)) return *tensor;
  ExtendedTensor* extended = std::get<ExtendedTensor*>(output);
  if (auto* vocab = dynamic_cast<Vocab*>(extended)) return vocab;
  if (auto* raw = dynamic_cast<RawTensor*>(extended)) {
    if (raw->empty()) return raw;
    if (auto* vocab = raw->GetMutable<Vocab>()) return vocab;
    if (auto* tensor = raw->GetMutable<DenseTensor>()) return tensor;
  }
  return InvalidArgument("only a DenseTensor or a Vocab can be loaded");
}

void DescribeTarget(const Target& target, RecordSpec& spec) {
  if (const auto* vocab = std::get_if<Vocab*>(&target)) {
    spec.kind = RecordKind::kVocab;
    spec.vocab_mode = (*vocab)->mode();
  }
}

// The pipeline's last step. Everything that can fail happens before the first output changes.
void Commit(std::vector<Value>& values, const std::vector<Target>& targets) {
  std::vector<RawTensor> boxed(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!std::holds_alternative<RawTensor*>(targets[i])) continue;
    *boxed[i].GetMutable<DenseTensor>() = std::get<DenseTensor>(std::move(values[i]));
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    std::visit(
        [&]<typename Held>(Held* target) {
          if constexpr (std::is_same_v<Held, RawTensor>) {
            *target = std::move(boxed[i]);
          } else {
            *target = std::get<Held>(std::move(values[i]));
          }
        },
        targets[i]);
  }
}

absl::Status LoadOutputs(const Device& device, std::shared_ptr<ByteSource> source,
                         bool load_as_fp16, ListView<Output> out) {
  // A model without parameters has an empty file, and Paddle accepts that.
  if (std::byte first{}; out.size() == 0 && source->Peek(0, {&first, 1}).value_or(0) > 0) {
    return Mismatched(source->name(), ": there are no outputs to load into");
  }

  std::vector<Target> targets;
  std::vector<RecordSpec> expected;
  targets.reserve(out.size());
  expected.reserve(out.size());
  while (targets.size() < out.size()) {
    const absl::StatusOr<Target> target = TargetOf(out[targets.size()]);
    if (!target.ok())
      return Annotate(Cat(source->name(), ": output ", targets.size()), target.status());
    targets.push_back(*target);
    DescribeTarget(*target, expected.emplace_back());
  }

  Model model;
  model.parts.push_back({std::move(source), std::move(expected)});
  LC_ASSIGN_OR_RETURN(
      Loaded loaded,
      Load(model, {.device = device, .fp16 = load_as_fp16 ? Fp16::kLikePaddle : Fp16::kOff}));
  Commit(loaded.values, targets);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadCombine(const Device& device, const std::string& file_path, bool load_as_fp16,
                         bool model_from_memory, ListView<Output> out) {
  return WithoutExceptions([&]() -> absl::Status {
    if (model_from_memory) {
      if (file_path.empty()) return Truncated("<memory>: the buffer is empty; ", kWhyEmpty);
      return LoadOutputs(device, OpenMemory(file_path), load_as_fp16, out);
    }
    // No path holds a NUL, and every record does.
    if (file_path.find('\0') != std::string::npos) {
      return Unavailable("file_path holds binary data; is model_from_memory meant to be set?");
    }
    LC_ASSIGN_OR_RETURN(std::shared_ptr<ByteSource> source, OpenFile(file_path));
    return LoadOutputs(device, std::move(source), load_as_fp16, out);
  });
}

absl::Status LoadFromStream(const Device& device, const Place& place, std::istream* buffer,
                            bool load_as_fp16, ListView<Output> out) {
  return WithoutExceptions([&]() -> absl::Status {
    if (buffer == nullptr) return InvalidArgument("the stream is null");
    const bool is_own_place = place == device.GetPlace();
    if (!is_own_place && !place.is_cpu()) {
      return InvalidArgument("a context for ", ToString(device.GetPlace()), " cannot load onto ",
                             ToString(place));
    }
    LC_ASSIGN_OR_RETURN(std::shared_ptr<ByteSource> source, OpenStream(*buffer));
    LC_RETURN_IF_ERROR(LoadOutputs(is_own_place ? device : Device(), source, load_as_fp16, out));
    // Parallel reads leave the position anywhere.
    if (source->size()) buffer->rdbuf()->pubseekoff(0, std::ios::end, std::ios::in);
    return absl::OkStatus();
  });
}

}  // namespace loadcombine::internal
