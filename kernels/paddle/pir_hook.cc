#include <algorithm>

#include "kernels/paddle/hooks.h"

namespace loadcombine::plugin {
namespace {

using Tensors = std::vector<phi::DenseTensor*>;

void (*paddles_pir_loader)(const std::string&, const std::vector<std::string>&, Tensors*, bool,
                           phi::Place);

// Paddle loads onto the place of the first tensor, if that has one.
bool IsForCpu(const Tensors& tensors, const phi::Place& place) {
  const auto is_host = [](const phi::Place& where) {
    return where.GetType() == phi::AllocationType::CPU ||
           where.GetType() == phi::AllocationType::UNDEFINED;
  };
  const bool first_is_placed =
      !tensors.empty() && tensors[0] != nullptr && TensorParts::HolderOf(*tensors[0]);
  return is_host(place) && (!first_is_placed || is_host(tensors[0]->place()));
}

// The predictor and jit.load give each tensor its declared shape beforehand.
// A caller that knows no shapes passes tensors that are all unallocated or of one element.
bool CarryShapes(const Tensors& tensors) {
  return std::any_of(tensors.begin(), tensors.end(), [](const phi::DenseTensor* tensor) {
    return tensor != nullptr && tensor->numel() > 1;
  });
}

void LoadForPir(const std::string& file_path, const std::vector<std::string>& names, Tensors* out,
                bool load_as_fp16, phi::Place place) {
  if (!IsForCpu(*out, place)) {
    ++state.delegated;
    return paddles_pir_loader(file_path, names, out, load_as_fp16, place);
  }
  const bool shapes_are_known = CarryShapes(*out);
  std::vector<Output> outputs;
  std::vector<Expectation> expected;
  for (phi::DenseTensor* tensor : *out) {
    Expectation& expectation = expected.emplace_back();
    if (outputs.size() < names.size()) expectation.name = names[outputs.size()];
    if (const auto found = declared_shapes.find(expectation.name); found != declared_shapes.end()) {
      expectation.shape = found->second;
    } else if (shapes_are_known && tensor != nullptr && tensor->numel() > 0) {
      expectation.shape = common::vectorize(tensor->dims());
    }
    outputs.push_back({tensor});
  }
  Serve({file_path, load_as_fp16, false}, outputs, expected);
}

}  // namespace

void HookPirLoader(Undo& undo) {
#if __has_include("paddle/pir/include/core/program.h")
  constexpr const char* kLoader =
      "_ZN3pir19LoadCombineFunctionERK" LC_MANGLED_STRING
      "RKSt6vectorIS5_SaIS5_EEPS8_IPN3phi11DenseTensorESaISF_EEbNSD_5PlaceE";
  Bind(paddles_pir_loader, kLoader);
  Redirect(kLoader, reinterpret_cast<void*>(LoadForPir), undo);
#endif
}

}  // namespace loadcombine::plugin
