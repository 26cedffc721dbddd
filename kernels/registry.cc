#include "loadcombine/kernels/registry.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "core/once.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/status.h"
#include "loadcombine/kernels/load_combine.h"
#include "loadcombine/kernels/save_combine.h"

namespace loadcombine {
namespace {

constinit ForkSafeMutex registries_mutex;

// The three kernels of an op differ only in the variables that they take.
struct Family {
  std::string_view load_op;
  std::string_view save_op;
  bool (*accepts)(const Input&);
};

bool IsDense(const Input& variable) { return std::holds_alternative<const DenseTensor*>(variable); }

bool IsVocab(const Input& variable) {
  return !IsDense(variable) &&
         dynamic_cast<const Vocab*>(std::get<const ExtendedTensor*>(variable)) != nullptr;
}

constexpr auto kFamilies = std::to_array<Family>({
    {"load_combine", "save_combine_tensor", IsDense},
    {"load_combine_vocab", "save_combine_vocab", IsVocab},
    {"load_combine_extended", "save_combine_extended", [](const Input&) { return true; }},
});

template <typename Variable>
bool AcceptsAll(const Family& family, const std::vector<Variable>& variables) {
  return std::all_of(variables.begin(), variables.end(), [&](const Variable& variable) {
    return family.accepts(std::visit([](const auto* held) { return Input(held); }, variable));
  });
}

template <typename Variable>
const Family& FamilyFor(const std::vector<Variable>& variables) {
  return *std::find_if(kFamilies.begin(), kFamilies.end(),
                       [&](const Family& family) { return AcceptsAll(family, variables); });
}

// A pointer, since "file_path" can hold a whole model.
absl::StatusOr<const std::string*> FilePath(const OpArguments& arguments) {
  const auto found = arguments.attributes.find("file_path");
  if (found != arguments.attributes.end()) {
    if (const auto* path = std::get_if<std::string>(&found->second)) return path;
  }
  return InvalidArgument("the attribute file_path is required, and must be a string");
}

absl::StatusOr<bool> Flag(const OpArguments& arguments, const std::string& name,
                          bool default_value) {
  const auto found = arguments.attributes.find(name);
  if (found == arguments.attributes.end()) return default_value;
  if (const bool* value = std::get_if<bool>(&found->second)) return *value;
  return InvalidArgument("the attribute ", name, " must be a bool");
}

absl::Status RunLoad(const Family& family, const Device& device, const OpArguments& arguments) {
  if (!arguments.inputs.empty() || !AcceptsAll(family, arguments.outputs)) {
    return InvalidArgument(family.load_op, " takes no inputs, and only outputs of its own kind");
  }
  LC_ASSIGN_OR_RETURN(const std::string* file_path, FilePath(arguments));
  LC_ASSIGN_OR_RETURN(const bool fp16, Flag(arguments, "load_as_fp16", false));
  LC_ASSIGN_OR_RETURN(const bool from_memory, Flag(arguments, "model_from_memory", false));
  return internal::LoadCombine(device, *file_path, fp16, from_memory, arguments.outputs);
}

absl::Status RunSave(const Family& family, const Device& device, const OpArguments& arguments) {
  if (arguments.outputs.size() > 1 || !AcceptsAll(family, arguments.inputs)) {
    return InvalidArgument(family.save_op, " takes only inputs of its own kind, and one output");
  }
  LC_ASSIGN_OR_RETURN(const std::string* file_path, FilePath(arguments));
  LC_ASSIGN_OR_RETURN(const bool overwrite, Flag(arguments, "overwrite", true));
  LC_ASSIGN_OR_RETURN(const bool fp16, Flag(arguments, "save_as_fp16", false));
  LC_ASSIGN_OR_RETURN(const bool to_memory, Flag(arguments, "save_to_memory", false));
  ExtendedTensor* const* out =
      arguments.outputs.empty() ? nullptr : std::get_if<ExtendedTensor*>(arguments.outputs.data());
  return internal::SaveCombine(device, arguments.inputs, *file_path, overwrite, fp16, to_memory,
                               out == nullptr ? nullptr : *out);
}

}  // namespace

KernelRegistry::KernelRegistry() {
  AddBackend("cpu");
  AddBackend("cuda");
}

KernelRegistry& KernelRegistry::Global() {
  return Once([] { return KernelRegistry(); });
}

void KernelRegistry::AddBackend(const std::string& backend) {
  for (const Family& family : kFamilies) {
    for (const DataType dtype : AllDataTypes()) {
      Register(std::string(family.load_op), backend, dtype, std::bind_front(RunLoad, family));
      Register(std::string(family.save_op), backend, dtype, std::bind_front(RunSave, family));
    }
  }
}

void KernelRegistry::Register(const std::string& op, const std::string& backend, DataType dtype,
                              Kernel kernel) {
  const std::lock_guard lock(registries_mutex);
  kernels_[{op, backend, dtype}] = std::move(kernel);
}

absl::StatusOr<Kernel> KernelRegistry::Find(const std::string& op, const std::string& backend,
                                            DataType dtype) const {
  const std::lock_guard lock(registries_mutex);
  const auto found = kernels_.find({op, backend, dtype});
  if (found != kernels_.end()) return found->second;
  return absl::NotFoundError(
      Cat("no kernel ", op, " for backend ", backend, " and dtype ", NameOf(dtype)));
}

absl::Status KernelRegistry::Run(const std::string& op, const Device& device,
                                 const OpArguments& arguments) const {
  std::string name = op;
  if (op == "load_combine") name = FamilyFor(arguments.outputs).load_op;
  if (op == "save_combine") name = FamilyFor(arguments.inputs).save_op;
  LC_ASSIGN_OR_RETURN(const Kernel kernel,
                      Find(name, device.GetPlace().backend, DataType::kFloat32));
  return kernel(device, arguments);
}

}  // namespace loadcombine
