// Reads a PyTorch state dict into the names and layouts of a slovnet pack.
#include <cmath>

#include "core/platform/paths.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/serialize/load.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"
#include "text/tagger/export/trained.h"
#include "text/tagger/weights.h"

namespace loadcombine::tagging {
namespace {

DenseTensor StdFromVariance(const DenseTensor& variance, const std::string& name, float eps) {
  const DenseTensor floats = AsFloat32(variance, name);
  std::vector<float> deviations;
  const std::span<const float> values = OrThrow(floats.values<float>());
  for (const float value : values) deviations.push_back(std::sqrt(value + eps));
  return OrThrow(DenseTensor::FromValues(variance.shape(), deviations));
}

void AddStateDictEntry(const std::string& name, const DenseTensor& tensor,
                       const TaggerExportOptions& options, TrainedModel& trained) {
  const std::string layer = name.substr(0, name.rfind('.'));
  if (name.ends_with(".num_batches_tracked")) return;
  if (name.ends_with(".conv.weight") && options.padding) trained.paddings[name] = *options.padding;
  if (name.ends_with(".norm.running_mean")) {
    trained.tensors[layer + ".mean"] = tensor;
  } else if (name.ends_with(".norm.running_var")) {
    trained.tensors[layer + ".std"] =
        StdFromVariance(tensor, name, static_cast<float>(options.eps.value_or(1e-5)));
  } else if (name.ends_with(".proj.weight")) {
    trained.tensors[name] = Permuted(tensor, name, {{1, 0}});
  } else if (name == "emb.word.codes") {
    trained.tensors[name] = Permuted(tensor, name, {{1, 0, 2}});
  } else {
    trained.tensors[name] = tensor;
  }
}

}  // namespace

DenseTensor Permuted(const DenseTensor& tensor, const std::string& name,
                     std::span<const int> order) {
  const Shape& from = tensor.shape();
  if (from.size() != order.size())
    ThrowMismatched(Printable(name), " has shape ", ToString(from), ", and should have ",
                    order.size(), " dimensions");
  Shape shape;
  for (const int axis : order) shape.push_back(from[axis]);
  const DenseTensor floats = AsFloat32(tensor, Printable(name));
  const std::span<const float> values = OrThrow(floats.values<float>());

  std::vector<float> moved(values.size());
  Shape position(from.size());
  for (const float value : values) {
    std::int64_t at = 0;
    for (const int axis : order) at = at * from[axis] + position[axis];
    moved[at] = value;
    for (std::size_t axis = from.size(); axis-- > 0 && ++position[axis] == from[axis];)
      position[axis] = 0;
  }
  return OrThrow(DenseTensor::FromValues(shape, moved));
}

TrainedModel ReadStateDict(const std::filesystem::path& path, const TaggerExportOptions& options) {
  const Model model = OrThrow(OpenAnyModel(path, options.opening));
  OrThrow(VerifyFormatChecksums(model));
  const Loaded loaded = OrThrow(Load(model));
  TrainedModel trained{.navec_id = options.navec_id};
  WithContext(Printable(StringOf(path)), [&] {
    if (MetadataOf(model, loaded.records).contains(kDescriptionKey))
      ThrowMismatched("this has been exported already");
    for (std::size_t i = 0; i < loaded.values.size(); ++i) {
      const auto* tensor = std::get_if<DenseTensor>(&loaded.values[i]);
      if (tensor == nullptr)
        ThrowMismatched("this is not a state dict: it holds more than tensors");
      AddStateDictEntry(KeyOf(loaded.records[i]), *tensor, options, trained);
    }
  });
  for (const auto& [name, file] : options.vocabs)
    trained.vocabs[name] = ReadItems(OrThrow(OpenFile(file)), options.opening.limits);
  return trained;
}

}  // namespace loadcombine::tagging
