#include "convert/archive_tree.h"

#include <cerrno>
#include <set>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/index.h"
#include "serialize/memory_source.h"
#include "serialize/model_files.h"
#include "serialize/sequential_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Compressed members are kept from the listing while they fit in this much. That covers programs,
// which are opened several times, and spares a small model its second pass.
constexpr std::uint64_t kMostKeptBytes = 32 << 20;

// A member that lies in the archive as it is, and so can be read in parallel or mapped.
class StoredMember final : public ByteSource {
 public:
  StoredMember(std::string name, std::shared_ptr<ByteSource> file, std::uint64_t offset,
               std::uint64_t size)
      : ByteSource(std::move(name)), file_(std::move(file)), offset_(offset), size_(size) {}

  std::optional<std::uint64_t> size() const override { return size_; }
  bool is_remote() const override { return file_->is_remote(); }
  absl::Status CheckUnchanged() const override { return file_->CheckUnchanged(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= size_) return 0;
    return file_->Read(offset_ + offset,
                       out.first(std::min<std::uint64_t>(out.size(), size_ - offset)));
  }

  std::optional<FileRegion> file_region() const override {
    std::optional<FileRegion> region = file_->file_region();
    if (region) region->start += offset_;
    return region;
  }

  std::optional<Buffer> Map() const override {
    const std::optional<Buffer> whole = file_->Map();
    if (!whole) return std::nullopt;
    return whole->Share(whole->data() + offset_, size_);
  }

 private:
  std::shared_ptr<ByteSource> file_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

class PackedMember final : public SequentialSource {
 public:
  PackedMember(std::string name, std::shared_ptr<ByteSource> file, ArchiveFormat format,
               std::size_t position)
      : SequentialSource(std::move(name)),
        file_(std::move(file)),
        format_(format),
        position_(position) {}

  absl::Status CheckUnchanged() const override { return file_->CheckUnchanged(); }

 private:
  absl::Status Rewind() override {
    reader_ = nullptr;
    return absl::OkStatus();
  }

  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    if (reader_ == nullptr) {
      LC_ASSIGN_OR_RETURN(auto reader, ArchiveReader::Open(file_, format_));
      for (std::size_t i = 0; i <= position_; ++i) LC_RETURN_IF_ERROR(reader->Next().status());
      reader_ = std::move(reader);
    }
    LC_ASSIGN_OR_RETURN(const std::size_t got, reader_->Read(out));
    if (got < out.size()) reader_ = nullptr;
    return got;
  }

  std::shared_ptr<ByteSource> file_;
  ArchiveFormat format_;
  std::size_t position_;
  std::unique_ptr<ArchiveReader> reader_;
};

// "a/b" for "./a//b/", and "" for the top.
std::string Normalised(const fs::path& path) {
  std::string name = path.relative_path().lexically_normal();
  if (name.ends_with('/')) name.pop_back();
  return name == "." ? "" : name;
}

bool IsListed(const std::string& name) {
  return !name.empty() && name != ".." && !name.starts_with("../") &&
         !fs::path(name).filename().native().starts_with("._");
}

std::string PrefixFor(const std::string& folder) { return folder.empty() ? "" : folder + "/"; }

}  // namespace

absl::StatusOr<ArchiveTree> ArchiveTree::Mount(const fs::path& root,
                                               std::shared_ptr<ByteSource> file,
                                               ArchiveFormat format) {
  ArchiveTree tree(root, std::move(file), format);
  LC_RETURN_IF_ERROR(
      WhileUnchanged({tree.file_}, [&] { return Within(tree.file_->name(), tree.ListMembers()); }));
  return tree;
}

absl::Status ArchiveTree::ListMembers() {
  LC_ASSIGN_OR_RETURN(const auto reader, ArchiveReader::Open(file_, format_));
  std::uint64_t room = kMostKeptBytes;
  std::vector<std::pair<std::string, std::string>> links;
  for (std::size_t position = 0;; ++position) {
    LC_ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> entry, reader->Next());
    if (!entry) break;
    const std::string name = Normalised(entry->name);
    if (!IsListed(name)) continue;
    if (!entry->link.empty()) links.emplace_back(name, Normalised(entry->link));
    if (!entry->is_file) continue;
    Member& member = members_[name] = {position, *entry};
    if (entry->offset || entry->size >= room) continue;
    room -= entry->size;
    std::string bytes(entry->size + 1, '\0');  // Asking for more reaches the end, and its CRC.
    const absl::StatusOr<std::size_t> got = reader->Read(std::as_writable_bytes(std::span(bytes)));
    // A zip's other members are still good. This one's error comes when it is opened.
    if (!got.ok() && format_ != ArchiveFormat::kZip) return got.status();
    if (!got.ok() || *got != entry->size) continue;
    bytes.pop_back();
    member.unpacked = OwnMemory(std::move(bytes), LabelOf(name));
  }
  for (const auto& [name, target] : links) {
    if (const auto found = members_.find(target); found != members_.end())
      members_[name] = found->second;
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> ArchiveTree::FindOnlyModel() const {
  std::set<fs::path> folders;
  for (const auto& [name, member] : members_) {
    if (HasModelFileName(name)) folders.insert((root_ / name).parent_path());
  }
  if (folders.size() > 1) return SeveralFound(root_, {folders.begin(), folders.end()});
  if (folders.size() == 1) return *folders.begin();
  if (members_.size() == 1) return root_ / members_.begin()->first;
  return Unavailable(file_->name(),
                     ": the archive holds no *.pdiparams, __params__, params or model program");
}

std::string ArchiveTree::NameIn(const fs::path& path) const {
  return Normalised(path.lexically_relative(root_));
}

std::string ArchiveTree::LabelOf(const std::string& name) const {
  return Cat(file_->name(), "/", Printable(name));
}

FileTree::Kind ArchiveTree::KindOf(const fs::path& path) const {
  const std::string name = NameIn(path);
  if (members_.contains(name)) return Kind::kFile;
  const auto next = members_.lower_bound(PrefixFor(name));
  return next != members_.end() && next->first.starts_with(PrefixFor(name)) ? Kind::kFolder
                                                                            : Kind::kAbsent;
}

absl::StatusOr<std::vector<std::string>> ArchiveTree::List(const fs::path& folder) const {
  const std::string prefix = PrefixFor(NameIn(folder));
  std::set<std::string> names;
  for (auto it = members_.lower_bound(prefix);
       it != members_.end() && it->first.starts_with(prefix); ++it) {
    const std::string rest = it->first.substr(prefix.size());
    names.insert(rest.substr(0, rest.find('/')));
  }
  return std::vector(names.begin(), names.end());
}

absl::StatusOr<std::shared_ptr<ByteSource>> ArchiveTree::Open(const fs::path& path) const {
  const std::string name = NameIn(path);
  const auto found = members_.find(name);
  if (found == members_.end()) return Within(LabelOf(name), SystemError(ENOENT, "cannot open"));
  const auto& [position, entry, unpacked] = found->second;
  if (unpacked) return unpacked;
  if (entry.offset)
    return std::make_shared<StoredMember>(LabelOf(name), file_, *entry.offset, entry.size);
  return std::make_shared<PackedMember>(LabelOf(name), file_, format_, position);
}

}  // namespace loadcombine
