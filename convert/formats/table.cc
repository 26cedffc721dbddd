// The table of formats. format.h explains its columns.
#include "convert/formats/distributed/distributed.h"
#include "convert/formats/format.h"
#include "convert/formats/gguf/gguf.h"
#include "convert/formats/numpy/numpy.h"
#include "convert/formats/onnx/onnx.h"
#include "convert/formats/pdparams/pdparams.h"
#include "convert/formats/pt2/pt2.h"
#include "convert/formats/safetensors/safetensors.h"
#include "convert/formats/shards/shards.h"
#include "convert/formats/torch/torch.h"
#include "core/platform/paths.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

template <bool (*kMatches)(std::string_view)>
absl::StatusOr<bool> ByHead(const InputFile& file) {
  return kMatches(file.head);
}

// For a set of files that has no index. Each file alone is of another format.
absl::StatusOr<bool> OnlyInFolders(const InputFile& /*file*/) { return false; }

absl::StatusOr<std::unique_ptr<FormatWriter>> WriteCombined(ByteSink& sink,
                                                            const WriteRequest& request) {
  return std::make_unique<RecordWriter>(
      sink, request.indexed ? std::optional(request.metadata) : std::nullopt, request.limits);
}

constexpr Format kFormats[] = {
    {.name = "safetensors",
     .suffixes = {".safetensors"},
     .recognize = ByHead<StartsLikeSafetensors>,
     .read = ReadSafetensors,
     .write = WriteSafetensors,
     .is_found_in_folders = true,
     .holds_metadata = true,
     .holds_raw_types = true,
     .lists_records_first = true},

    {.name = "torch",
     .suffixes = {".pt", ".pth", ".ckpt", "model.bin"},
     .recognize = IsTorchFile,
     .read = ReadTorch,
     .read_nested = ReadNestedTorch,
     .is_found_in_folders = true,
     .has_entries = true,
     .holds_objects = true},

    {.name = "distcp",
     .recognize = IsDistributedMetadata,
     .read = ReadDistributed,
     .read_nested = ReadNestedDistributed,
     .find_set = FindDistributedSet,
     .has_entries = true,
     .holds_objects = true},

    {.name = "distcp-safetensors",
     .recognize = OnlyInFolders,
     .read = ReadSafetensorsPieces,
     .find_set = FindSafetensorsPieces,
     .has_entries = true},

    {.name = "dtensors",
     .recognize = OnlyInFolders,
     .read = ReadDTensorFiles,
     .read_nested = ReadNestedDTensorFiles,
     .find_set = FindDTensorFiles,
     .has_entries = true,
     .holds_objects = true},

    {.name = "pt2",
     .suffixes = {".pt2"},
     .recognize = IsPt2File,
     .read = ReadPt2,
     .is_export = true,
     .has_entries = true,
     .holds_objects = true},

    {.name = "pdparams",
     .suffixes = {".pdparams"},
     .recognize = IsPickleFile,
     .read = ReadPdparams,
     .read_nested = ReadNestedPdparams,
     .write = WritePdparams,
     .write_nested = WriteNestedPdparams,
     .is_found_in_folders = true,
     .has_entries = true,
     .holds_objects = true,
     .has_paddle_layout = true},

    {.name = "shards",
     .suffixes = {kShardIndexSuffix},
     .recognize = IsShardIndex,
     .read = ReadShards,
     .is_found_in_folders = true,
     .has_entries = true},

    {.name = "numpy", .suffixes = {".npy", ".npz"}, .recognize = IsNumpyFile, .read = ReadNumpy},

    {.name = "onnx",
     .suffixes = {".onnx"},
     .recognize = ByHead<StartsLikeOnnx>,
     .read = ReadOnnx,
     .list_side_files = ListOnnxSideFiles,
     .is_export = true,
     .holds_objects = true},

    {.name = "gguf",
     .suffixes = {".gguf"},
     .recognize = ByHead<StartsLikeGguf>,
     .read = ReadGguf,
     .list_side_files = ListGgufSideFiles,
     .is_export = true},

    {.name = "combined",
     .recognize = [](const InputFile&) -> absl::StatusOr<bool> { return true; },
     .write = WriteCombined,
     .holds_any_record = true,
     .holds_metadata = true},
};

constexpr auto kRefused = ForeignSuffix::AsOutput::kRefused;
constexpr auto kWarned = ForeignSuffix::AsOutput::kWarned;
constexpr auto kAllowed = ForeignSuffix::AsOutput::kAllowed;
constexpr std::string_view kUnfinishedDownload = "an unfinished download";

// The first that matches counts.
constexpr ForeignSuffix kForeignSuffixes[] = {
    {"model_index.json", kRefused, "a diffusers pipeline, with its models in subfolders"},
    {"saved_model.pb", kWarned, "TensorFlow"},
    {".h5", kRefused, "HDF5"},
    {".distcp", kWarned, "part of a distributed checkpoint"},
    {".keras", kWarned, "Keras"},
    {".msgpack", kWarned, "Flax"},
    {".pt2", kWarned},
    {".aria2", kAllowed, kUnfinishedDownload},
    {".crdownload", kAllowed, kUnfinishedDownload},
    {".incomplete", kAllowed, kUnfinishedDownload},
    {".part", kAllowed, kUnfinishedDownload},
    // clang-format off
    {".gz", kRefused}, {".json", kRefused}, {".pdmodel", kRefused}, {".pdopt", kRefused},
    {".pkl", kRefused}, {".safetensor", kRefused}, {".tar", kRefused}, {".tgz", kRefused},
    {".zip", kRefused},
    {".7z", kWarned}, {".bz2", kWarned}, {".engine", kWarned}, {".ggml", kWarned},
    {".hdf5", kWarned}, {".joblib", kWarned}, {".pb", kWarned}, {".pickle", kWarned},
    {".pte", kWarned}, {".tflite", kWarned}, {".xz", kWarned}, {".zst", kWarned},
    // clang-format on
};

}  // namespace

const ForeignSuffix* ForeignSuffixOf(const std::filesystem::path& path) {
  for (const ForeignSuffix& each : kForeignSuffixes) {
    if (StringOf(path).ends_with(each.suffix)) return &each;
  }
  return nullptr;
}

std::span<const Format> AllFormats() { return kFormats; }

}  // namespace loadcombine
