// A trained model before export, and its readers: slovnet packs, navec packs and state dicts.
#pragma once

#include <map>
#include <span>

#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/tagger/export.h"
#include "text/errors.h"

namespace loadcombine::tagging {

using Items = std::vector<std::string>;

// Names and layouts are those of a slovnet pack.
struct TrainedModel {
  std::map<std::string, DenseTensor> tensors;
  std::map<std::string, Items> vocabs;  // "word", "shape", and "tag" or "rel".
  std::optional<std::string> id;
  std::optional<std::string> navec_id;
  std::map<std::string, int> paddings;  // By the name of a convolution's weight, where stated.
};

enum class PackKind : std::uint8_t { kNone, kSlovnet, kNavec };

// Recognises a pack by the members of its tar file, or of the folder that it was extracted to.
PackKind KindOfPack(const std::filesystem::path& path, const Limits& limits);

TrainedModel ReadSlovnetPack(const std::filesystem::path& path, const Limits& limits);

// Fills in the two emb.word.* tensors, the words and navec_id.
TrainedModel ReadNavecPack(const std::filesystem::path& path, const Limits& limits);

TrainedModel ReadStateDict(const std::filesystem::path& path, const TaggerExportOptions& options);

// The lines of a file, which may be gzipped.
Items ReadItems(const std::shared_ptr<ByteSource>& file, const Limits& limits);

// A float32 copy whose axis i is axis order[i] of `tensor`.
DenseTensor Permuted(const DenseTensor& tensor, const std::string& name,
                     std::span<const int> order);

}  // namespace loadcombine::tagging
