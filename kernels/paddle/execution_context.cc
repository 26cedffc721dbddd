// Reads an operator's attributes and outputs from Paddle 2's ExecutionContext.
#include <stdexcept>

#include "kernels/paddle/hooks.h"
#include "kernels/paddle/mangled_names.h"

namespace loadcombine::plugin {
namespace {

// Enough of Paddle's class to give its base the same offset.
struct ExecutionContext : phi::KernelContext {
  virtual ~ExecutionContext() = default;
};

using GetOutputs = std::vector<void*> (*)(const void* context, const std::string& name);

struct {
  const std::string& (*string_attribute)(const void* context, const std::string& name);
  const bool& (*bool_attribute)(const void* context, const std::string& name);
  // Each throws if the variable holds another type.
  phi::DenseTensor* (*as_tensor)(void* variable);
  PaddleVocab* (*as_vocab)(void* variable);
  std::size_t get_outputs_slot;
} context_calls;

// MultiOutputVar is virtual, and dynamic graphs override it. Its slot is found by searching the
// base class's vtable for the base class's implementation.
std::size_t FindGetOutputsSlot() {
  constexpr std::size_t kHeaderEntries = 2;  // The offset to the top, and the type.
  constexpr std::size_t kMaxSlots = 32;
  auto* const* table = static_cast<void**>(RequireSymbol(mangled::kContextVtable));
  const void* wanted = RequireSymbol(mangled::kContextMultiOutputVar);
  for (std::size_t slot = 0; slot < kMaxSlots; ++slot) {
    if (table[kHeaderEntries + slot] == wanted) return slot;
  }
  throw std::runtime_error("its ExecutionContext has another layout");
}

Output OutputIn(void* variable) {
  if (variable == nullptr) return {};
  try {
    return {context_calls.as_tensor(variable), nullptr};
  } catch (const std::exception&) {
    return {nullptr, context_calls.as_vocab(variable)};
  }
}

}  // namespace

void BindExecutionContext() {
  Bind(context_calls.string_attribute, mangled::kContextStringAttr);
  Bind(context_calls.bool_attribute, mangled::kContextBoolAttr);
  Bind(context_calls.as_tensor, mangled::kVariableAsTensor);
  Bind(context_calls.as_vocab,
       LC_PADDLE_SHIPS_VOCAB ? mangled::kVariableAsPhiVocab : mangled::kVariableAsFluidVocab);
  context_calls.get_outputs_slot = FindGetOutputsSlot();
}

bool ServeExecutionContext(const phi::KernelContext* base, const phi::Place& place) {
  const void* context = static_cast<const ExecutionContext*>(base);
  const GetOutputs* table = *static_cast<const GetOutputs* const*>(context);
  std::vector<Output> outputs;
  for (void* variable : table[context_calls.get_outputs_slot](context, "Out"))
    outputs.push_back(OutputIn(variable));
  const std::string& file_path = context_calls.string_attribute(context, "file_path");
  return Serve({file_path, context_calls.bool_attribute(context, "load_as_fp16"),
                context_calls.bool_attribute(context, "model_from_memory"), place},
               outputs, ExpectationsFor(file_path, outputs));
}

}  // namespace loadcombine::plugin
