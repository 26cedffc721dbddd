#include <loadcombine/loadcombine.h>

#include <iostream>

int main(int, char** argv) {
  const auto model = loadcombine::Load(argv[1]);  // A folder, prefix, program or parameter file.
  if (!model.ok()) {
    std::cerr << model.status().message() << '\n';
    return 1;
  }
  for (const loadcombine::Value& value : model->values) {
    const auto* tensor = std::get_if<loadcombine::DenseTensor>(&value);
    if (tensor != nullptr) std::cout << loadcombine::ToString(tensor->shape()) << '\n';
  }
}
