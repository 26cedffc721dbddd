// A trained model on its way to being exported, and the three things that it can be read from.
#pragma once

#include <map>
#include <span>

#include "core/status.h"
#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/tagger/export.h"

namespace loadcombine::tagging {

using Items = std::vector<std::string>;

// Names and layouts are those of a slovnet pack.
struct Trained {
  std::map<std::string, DenseTensor> tensors;
  std::map<std::string, Items> vocabs;  // "word", "shape", and "tag" or "rel".
  std::optional<std::string> id;
  std::optional<std::string> navec_id;
  std::map<std::string, int> paddings;  // By the name of a convolution's weight, where stated.
};

enum class PackKind : std::uint8_t { kNone, kSlovnet, kNavec };

// By the members of a tar file, or of a folder that it was unpacked to.
PackKind KindOfPack(const std::filesystem::path& path, const Limits& limits);

Trained ReadSlovnetPack(const std::filesystem::path& path, const Limits& limits);

// Has the two tensors emb.word.*, the words and navec_id.
Trained ReadNavecPack(const std::filesystem::path& path, const Limits& limits);

Trained ReadStateDict(const std::filesystem::path& path, const TaggerExportOptions& options);

// The lines of a file, which may be gzipped.
Items ReadItems(const std::shared_ptr<ByteSource>& file, const Limits& limits);

// A float32 copy whose axis i is axis order[i] of `tensor`.
DenseTensor Permuted(const DenseTensor& tensor, const std::string& name,
                     std::span<const int> order);

}  // namespace loadcombine::tagging
