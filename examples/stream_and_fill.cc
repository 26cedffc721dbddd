#include <loadcombine/loadcombine.h>

#include <iostream>
#include <vector>

namespace lc = loadcombine;

// Streams a model's tensors in as bfloat16, and then fills the same memory again.
absl::Status StreamAndRefill(const lc::Model& model) {
  auto stream = lc::ValueStream::Open(model, {.dtype = lc::DataType::kBFloat16});
  if (!stream.ok()) return stream.status();

  std::vector<lc::DenseTensor> tensors;
  std::vector<lc::TargetTensor> targets;
  while (true) {
    const auto next = stream->Next();
    if (!next.ok()) return next.status();
    const std::optional<lc::StreamedValue>& item = *next;
    if (!item) break;
    if (const auto* tensor = std::get_if<lc::DenseTensor>(&item->value)) {
      tensors.push_back(*tensor);
      targets.push_back(lc::TargetTensor::Of(KeyOf(item->record), tensors.back()));
    }
  }
  return lc::LoadInto(model, targets, {.strict = false}).status();
}

int main(int, char** argv) {
  const auto model = lc::OpenModel(argv[1]);
  const absl::Status status = model.ok() ? StreamAndRefill(*model) : model.status();
  std::cout << (status.ok() ? "filled" : status.message()) << '\n';
  return status.ok() ? 0 : 1;
}
