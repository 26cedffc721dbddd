// Finds and recognises the metadata, and tells PyTorch's from Paddle's.
#include "convert/formats/distributed/distributed.h"

#include <algorithm>
#include <iterator>

#include "convert/formats/distributed/metadata.h"
#include "convert/formats/distributed/rank_files.h"
#include "convert/formats/pickle/fields.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

// The pickle starts with its class, whose module has moved between versions.
bool StartsLikeDistributedMetadata(std::string_view head) {
  constexpr std::size_t kMaxBytesBeforeModule = 16;
  constexpr std::size_t kMaxClassBytes = 96;
  const std::string_view start = head.substr(0, kMaxClassBytes);
  const std::size_t module =
      std::min(start.find("torch.distributed."), start.find("paddle.distributed."));
  return StartsLikePickle(head) && module <= kMaxBytesBeforeModule &&
         start.find("Metadata", start.find(".metadata")) != start.npos;
}

absl::StatusOr<Checkpoint> ReadByMetadata(const InputFile& file, EntryReader read_entries,
                                          const OpenOptions& options) {
  if (!file.directory) {
    return WithErrorKind(ErrorKind::kUnsupported,
                         InvalidArgument("this is the metadata of a distributed checkpoint, whose "
                                         "files are found beside it; name it by its path"));
  }
  LC_ASSIGN_OR_RETURN(const auto pickle, ReadMetadataPickle(*file.source, options.limits));
  const Pickled& top = pickle->top();
  const auto read = top.callee().starts_with("torch.") ? ReadByTorchMetadata : ReadByPaddleMetadata;
  return read(top, file, read_entries, options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Pickle>> ReadMetadataPickle(ByteSource& file, const Limits& limits) {
  constexpr const char* kNotMetadata =
      "this is not the metadata of a distributed checkpoint; the file is incomplete or damaged";
  Cursor cursor(file);
  LC_ASSIGN_OR_RETURN(const std::string_view head, cursor.Peek(kHeadBytes));
  if (!StartsLikeDistributedMetadata(head))
    return Malformed(DiagnoseFailedDownload(head).value_or(kNotMetadata));

  LC_ASSIGN_OR_RETURN(std::unique_ptr<Pickle> pickle, Pickle::Read(cursor, limits));
  LC_RETURN_IF_ERROR(CheckEndsAt(file, cursor.offset()));
  const Pickled& entries = FieldOf(pickle->top(), "state_dict_metadata");
  if (entries.kind() != Pickled::Kind::kMap && PairsOf(entries).empty())
    return Malformed(kNotMetadata);
  return pickle;
}

absl::StatusOr<bool> IsDistributedMetadata(const InputFile& file) {
  return StartsLikeDistributedMetadata(file.head);
}

absl::StatusOr<Checkpoint> ReadDistributed(const InputFile& file, const OpenOptions& options) {
  return ReadByMetadata(file, ListEntries, options);
}

absl::StatusOr<Checkpoint> ReadNestedDistributed(const InputFile& file,
                                                 const OpenOptions& options) {
  return ReadByMetadata(file, NestEntries, options);
}

bool HasDistributedMetadataName(const std::filesystem::path& path) {
  const std::string name = StringOf(path.filename());
  return name == ".metadata" || NumberBetween("__", name, ".metadata") ||
         NumberBetween("", name, ".metadata");
}

// As the frameworks choose: PyTorch's common metadata before the ranks' own, and Paddle's save with
// the highest number.
std::vector<std::string> FindDistributedSet(std::span<const std::string> names) {
  std::vector<std::string> metadata;
  std::ranges::copy_if(names, std::back_inserter(metadata), HasDistributedMetadataName);
  if (metadata.empty()) return {};
  const auto number = [](const std::string& name) { return NumberBetween("", name, ".metadata"); };

  std::vector<std::string> set = {*std::ranges::max_element(metadata, {}, number)};
  std::ranges::copy_if(names, std::back_inserter(set), [](const std::string& name) {
    return MatchesGlob("[0-9]*_[0-9]*.safetensors", name);
  });
  return set;
}

}  // namespace loadcombine
