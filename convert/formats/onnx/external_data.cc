#include "convert/formats/onnx/external_data.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "convert/formats/omissions.h"
#include "core/platform/paths.h"
#include "core/platform/publisher.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

std::optional<std::uint64_t> CountInExternalData(const Metadata& entries, const char* key) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return std::nullopt;
  std::uint64_t count = 0;
  if (absl::SimpleAtoi(entry->second, &count)) return count;
  ThrowInvalid("the ", key, " of its external data is not a count; the file is damaged");
}

// Nothing unless it is a path of this machine. A file:// URL is one too, whatever tree reads it.
std::optional<fs::path> PathOnThisMachine(const FileTree& tree, const fs::path& path) {
  constexpr std::string_view kScheme = "file://";
  if (tree.is_local()) return path;
  if (!StringOf(path).starts_with(kScheme)) return std::nullopt;
  const fs::path local = StringOf(path).substr(kScheme.size());
  const fs::path on_drive = StringOf(local.relative_path());  // As in file:///C:/models.
  return on_drive.has_root_name() ? on_drive : local;
}

// With every link followed.
fs::path RealPathOf(const fs::path& path) {
  return OrThrow(WithFoldersResolved(OrThrow(LinkChain(path)).back()));
}

// A link may lead anywhere in the model's folder. In the Hugging Face cache every file of a
// snapshot is a link to a blob, which lies with those of its repository or with the shared ones.
std::vector<fs::path> RootsForExternalData(const fs::path& model, const fs::path& folder) {
  const fs::path real_folder = OrThrow(WithFoldersResolved(folder / "x")).parent_path();
  std::vector<fs::path> roots = {real_folder};
  for (fs::path above = real_folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "snapshots") continue;
    const fs::path repository = above.parent_path();
    roots.insert(roots.end(), {repository / "blobs", repository.parent_path() / "blobs"});
  }
  // The blobs may have been moved to another disk, or be linked to from outside the cache.
  if (const fs::path blobs = RealPathOf(model).parent_path(); blobs.filename() == "blobs")
    roots.push_back(blobs);
  return roots;
}

bool LiesInFolder(const fs::path& path, const fs::path& folder) {
  return StringOf(path).starts_with(StringOf(folder / "")) &&
         std::count(path.begin(), path.end(), "..") == 0;
}

}  // namespace

std::string ExternalLocationOf(const Metadata& entries) {
  const auto entry = entries.find("location");
  if (entry == entries.end()) ThrowInvalid("its external data has no location");
  const fs::path given = entry->second;
  std::string location = StringOf(given.lexically_normal());
  if (std::count(given.begin(), given.end(), "..") > 0 || !StaysInFolder(location) ||
      location == "-") {
    ThrowInvalid("its external data, \"", Printable(entry->second),
                 "\", is not a file inside the model's folder");
  }
  return location;
}

ExternalData::ExternalData(const ByteSource& model, const Directory& directory,
                           const std::set<std::string>& locations, const Limits& limits)
    : directory_(directory), limits_(limits), opener_(*directory.tree, locations.size()) {
  opener_.WillOpen(directory.path, {locations.begin(), locations.end()});
  const auto file = PathOnThisMachine(*directory.tree, PathInNameOf(model));
  const auto folder = PathOnThisMachine(*directory.tree, directory.path);
  if (folder) roots_ = RootsForExternalData(file.value_or(*folder), *folder);
}

std::shared_ptr<ByteSource> ExternalData::Open(const std::string& location) const {
  const fs::path path = directory_.path / location;
  const FileTree::Kind kind = OrThrow(directory_.tree->KindOf(path));
  if (kind == FileTree::Kind::kFolder || kind == FileTree::Kind::kOther)
    ThrowInvalid(Printable(StringOf(path)), " is not a regular file");

  const std::optional<fs::path> local = PathOnThisMachine(*directory_.tree, path);
  if (kind == FileTree::Kind::kFile && local) {
    const fs::path real = RealPathOf(*local);
    if (std::ranges::none_of(roots_, [&](const auto& root) { return LiesInFolder(real, root); })) {
      ThrowInvalid(Printable(StringOf(path)), " leads by a link to ", Printable(StringOf(real)),
                   ", outside the model's folder; if you trust it, put the file itself there");
    }
  }

  std::shared_ptr<ByteSource> file = OrThrow(Seekable(OrThrow(opener_.Open(path)), limits_));
  // The data has no header, so nothing else would show that a small file is not the data at all.
  if (const std::string head = OrThrow(HeadOf(*file)); IsText(head)) {
    if (const std::optional<std::string> diagnosis = DiagnoseFailedDownload(head))
      Throw(Malformed(file->name(), ": ", *diagnosis));
  }
  return file;
}

void ExternalData::Place(const Metadata& entries, Record& record) {
  const std::string location = ExternalLocationOf(entries);
  const std::uint64_t offset = CountInExternalData(entries, "offset").value_or(0);
  const std::uint64_t length = CountInExternalData(entries, "length").value_or(record.bytes);
  if (length != record.bytes) {
    ThrowInvalid("its shape needs ", Counted(record.bytes, "byte"), ", but its external data has ",
                 length, "; the file is damaged");
  }

  File& file = files_[location];
  if (file.source == nullptr)
    file.source = WithContext("its external data", [&] { return Open(location); });
  const std::uint64_t size = file.source->size().value_or(0);
  if (offset > size || length > size - offset)
    Throw(Annotate(file.source->name(),
                   CutShort("it", offset, length, size - std::min(offset, size))));

  file.used.push_back({offset, length});
  file.has_checksum |= entries.contains("checksum");
  record.source = file.source;
  record.header_offset = record.offset = offset;
}

void ExternalData::AddTo(Checkpoint& checkpoint) {
  constexpr std::uint64_t kMaxAlignment = 64 << 10;  // Writers pad to that of Windows's mappings.
  for (auto& [location, file] : files_) {
    const std::string& name = file.source->name();
    const auto omit = [&](std::uint64_t begin, std::uint64_t end) {
      checkpoint.omitted.push_back(
          OmittedBytes({begin, end - begin}, "no tensor of this model is stored there"));
      checkpoint.omitted.back().file = name;
    };

    std::ranges::sort(file.used, {}, &ByteRange::offset);
    std::uint64_t end = 0;
    for (const auto& [offset, bytes] : file.used) {
      if (offset >= end + kMaxAlignment) omit(end, offset);
      end = std::max(end, offset + bytes);
    }
    if (const std::uint64_t size = file.source->size().value_or(0); size > end) omit(end, size);

    if (file.has_checksum) {
      checkpoint.omitted.push_back({"its checksum", "the SHA-1 that the model gives is not checked",
                                    /*is_harmless=*/true, name});
    }
    checkpoint.side_files.push_back({file.source});
  }
}

}  // namespace loadcombine
