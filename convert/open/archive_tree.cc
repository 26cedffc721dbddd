#include "convert/open/archive_tree.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <iterator>

#include "convert/formats/distributed/distributed.h"
#include "convert/formats/format.h"
#include "convert/formats/omissions.h"
#include "convert/formats/torch/unpacked.h"
#include "core/platform/paths.h"
#include "core/saturating.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/sequential_source.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/model/model_files.h"
#include "serialize/model/variable_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Compressed members are kept from the listing while they fit in this much. That covers programs,
// which are opened several times, and spares a small model its second pass.
constexpr std::uint64_t kMaxKeptBytes = 32 << 20;

// Each member that is streamed costs a pass over all before it. A model with a file for each
// variable would take quadratic time, so beyond this many, one more pass puts them all in memory.
constexpr std::size_t kMaxStreamedMembers = 4;

constexpr const char* kNotAFile = "neither a file nor a link to a file in the archive";

class PackedMember final : public SequentialSource {
 public:
  PackedMember(std::string name, Archive packed, std::size_t position)
      : SequentialSource(std::move(name), packed.file),
        archive_(std::move(packed)),
        position_(position) {}

 private:
  absl::Status Rewind() override {
    reader_ = nullptr;
    return absl::OkStatus();
  }

  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    if (reader_ == nullptr) {
      LC_ASSIGN_OR_RETURN(auto reader, ArchiveReader::Open(archive_));
      for (std::size_t i = 0; i <= position_; ++i) LC_RETURN_IF_ERROR(reader->Next().status());
      reader_ = std::move(reader);
    }
    LC_ASSIGN_OR_RETURN(const std::size_t got, reader_->Read(out));
    if (got < out.size()) reader_ = nullptr;
    return got;
  }

  Archive archive_;
  std::size_t position_;
  std::unique_ptr<ArchiveReader> reader_;
};

// "a/b" for "./a//b/", and "" for the top.
std::string Normalised(const fs::path& path) {
  std::string name = StringOf(path.relative_path().lexically_normal());
  if (name.ends_with('/')) name.pop_back();
  return name == "." ? "" : name;
}

bool IsFromMacOs(const fs::path& name) {
  return StringOf(name.filename()).starts_with("._") || name.filename() == ".DS_Store";
}

bool IsListed(const std::string& name) {
  return !name.empty() && name != ".." && !name.starts_with("../") && !IsFromMacOs(name);
}

// Documents, settings, programs and layers' names, none of which holds weights.
bool IsSideFile(const fs::path& path) {
  const std::string name = StringOf(path.filename());
  if (name.find(".index.") != name.npos) return false;
  return name.starts_with("LICENSE") || name.starts_with(".git") ||
         std::ranges::any_of(std::array{".pdiparams.info", ".pdmodel", ".meta", ".json", ".md",
                                        ".txt", ".yaml", ".yml"},
                             [&](const char* suffix) { return name.ends_with(suffix); });
}

bool HasExportName(const fs::path& path) { return ExportFormatOf(path) != nullptr; }

std::string PrefixFor(const std::string& folder) { return folder.empty() ? "" : folder + "/"; }

// The deepest folder that has all of `files` below it, but for documents and the like.
fs::path CommonFolderOf(std::vector<fs::path> files) {
  std::erase_if(files, HasSideFileName);
  fs::path folder = files.empty() ? "" : files[0].parent_path();
  for (const fs::path& file : files) {
    while (!StringOf(file).starts_with(PrefixFor(StringOf(folder)))) folder = folder.parent_path();
  }
  return folder;
}

}  // namespace

absl::StatusOr<ArchiveTree> ArchiveTree::Mount(const fs::path& root, Archive packed) {
  const std::shared_ptr<ByteSource> file = packed.file;
  ArchiveTree tree(root, std::move(packed));
  LC_RETURN_IF_ERROR(WhileUnchanged({ModelPart{file}},
                                    [&] { return Annotate(file->name(), tree.ListMembers()); }));
  return tree;
}

absl::Status ArchiveTree::ListMembers() {
  LC_ASSIGN_OR_RETURN(const auto reader, ArchiveReader::Open(archive_));
  const std::uint64_t memory = archive_.limits.Get(Limit::kMemory);
  std::uint64_t room = memory == 0 ? kMaxKeptBytes : std::min(kMaxKeptBytes, memory / 2);
  std::uint64_t unpacked = 0;
  std::map<std::string, std::string> symbolic_links;
  for (std::size_t position = 0;; ++position) {
    LC_ASSIGN_OR_RETURN(std::optional<ArchiveEntry> entry, reader->Next());
    if (!entry) break;

    // A zip's member that was read in place would not be verified against its CRC.
    if (archive_.format == ArchiveFormat::kZip) entry->offset = std::nullopt;
    LC_RETURN_IF_ERROR(archive_.limits.Check(Limit::kRecords, position + 1));
    if (!entry->offset) unpacked = SaturatingAdd(unpacked, entry->size);
    LC_RETURN_IF_ERROR(
        CheckExpansion(archive_.limits, archive_.file->size().value_or(0), unpacked));

    const std::string name = Normalised(entry->name);
    if (!IsListed(name)) {
      if (IsFromMacOs(name)) {
        unlisted_.push_back({name, "macOS added it", /*is_harmless=*/true});
      } else if (!entry->is_folder) {
        unlisted_.push_back({entry->name, "the name leads out of the archive"});
      }
      continue;
    }

    // As on unpacking, a name's last entry counts, and a hard link takes what is there by now.
    symbolic_links.erase(name);
    if (members_.contains(name) && !(entry->is_hard_link && Normalised(entry->link) == name))
      unlisted_.push_back({name, "a later member has the same name, and takes its place"});
    if (const auto target = members_.find(Normalised(entry->link));
        entry->is_hard_link && target != members_.end()) {
      members_[name] = target->second;
      continue;
    }
    members_.erase(name);
    if (!entry->link.empty() && !entry->is_hard_link) {
      symbolic_links[name] = Normalised(entry->link);
    } else if (!entry->is_file && !entry->is_folder) {
      unlisted_.push_back({name, kNotAFile});
    }
    if (!entry->is_file) continue;

    members_[name] = {position, *entry};
    if (entry->offset || entry->size >= room) continue;
    room -= entry->size;
    LC_RETURN_IF_ERROR(Keep(*reader, position, *entry));
  }

  for (const auto& [name, target] : symbolic_links) {
    if (const auto found = members_.find(target); found != members_.end()) {
      members_[name] = found->second;
    } else {
      unlisted_.push_back({name, kNotAFile});
    }
  }
  LC_ASSIGN_OR_RETURN(untrusted_, reader->UntrustedMembers());
  std::ranges::move(OmittedFromArchive(*reader), std::back_inserter(unlisted_));
  return absl::OkStatus();
}

absl::Status ArchiveTree::Keep(ArchiveReader& reader, std::size_t position,
                               const ArchiveEntry& entry) const {
  absl::StatusOr<std::string> bytes = reader.ReadRest(archive_.limits, Limit::kMemory);
  if (bytes.ok()) {
    kept_[position] = OwnMemory(*std::move(bytes), LabelOf(Normalised(entry.name)));
    return absl::OkStatus();
  }
  // A zip's other members are still good. This one's error comes when it is opened.
  const bool can_wait =
      archive_.format == ArchiveFormat::kZip && !absl::IsResourceExhausted(bytes.status());
  return can_wait ? absl::OkStatus() : bytes.status();
}

absl::Status ArchiveTree::KeepAll() const {
  std::map<std::size_t, const ArchiveEntry*> wanted;
  std::uint64_t bytes = 0;
  for (const auto& [name, member] : members_) {
    if (member.entry.offset || kept_.contains(member.position)) continue;
    if (wanted.emplace(member.position, &member.entry).second) bytes += member.entry.size;
  }
  LC_RETURN_IF_ERROR(archive_.limits.Check(Limit::kMemory, bytes));
  LC_ASSIGN_OR_RETURN(const auto reader, ArchiveReader::Open(archive_));
  std::size_t passed = 0;
  for (const auto& [position, entry] : wanted) {
    for (; passed <= position; ++passed) LC_RETURN_IF_ERROR(reader->Next().status());
    LC_RETURN_IF_ERROR(Keep(*reader, position, *entry));
  }
  return archive_.file->CheckUnchanged();
}

absl::StatusOr<fs::path> ArchiveTree::FindOnlyModel() const {
  std::set<fs::path> folders;
  for (const auto has_name :
       {HasModelFileName, HasCheckpointName, HasDistributedMetadataName, HasExportName}) {
    for (const auto& [name, member] : members_) {
      if (has_name(name)) folders.insert((root_ / name).parent_path());
    }
    if (!folders.empty()) break;
  }
  if (folders.size() > 1) return SeveralFound(root_, {folders.begin(), folders.end()});
  if (folders.size() == 1) return *folders.begin();
  if (members_.size() == 1) return root_ / members_.begin()->first;
  LC_ASSIGN_OR_RETURN(const auto unpacked, FindUnpackedTorchZip({this, root_}));
  if (unpacked) return *unpacked;

  std::vector<fs::path> names;
  names.reserve(members_.size());
  for (const auto& [name, member] : members_) names.emplace_back(name);
  if (const std::optional<std::string> diagnosis = DiagnoseCheckpointFiles(names))
    return Unsupported(archive_.file->name(), ": ", *diagnosis);

  const fs::path folder = root_ / CommonFolderOf(std::move(names));
  LC_ASSIGN_OR_RETURN(const bool has_variables, HoldsVariableFiles(folder, *this, archive_.limits));
  if (has_variables) return folder;
  return WithErrorKind(
      ErrorKind::kUnsupported,
      Unavailable(
          archive_.file->name(),
          ": the archive holds no *.pdiparams, __params__, params, model program or checkpoint"));
}

std::vector<Omission> ArchiveTree::OmittedFrom(const Model& model, const fs::path& named) const {
  // Other JSON files are opened too, but only to see whether they are programs.
  const fs::path program = model.program ? NameIn(*model.program) : "";
  std::set<std::size_t> used;
  for (const std::string& opened : opened_) {
    const fs::path name = opened;
    if (name.extension() != ".json" || name == program || name.filename() == "config.json" ||
        StringOf(name).find(".index.") != std::string::npos)
      used.insert(members_.at(opened).position);
  }

  std::vector<Omission> omitted = unlisted_;
  const std::string inner = NameIn(named);
  const std::string scope = inner.starts_with("..") ? "" : PrefixFor(inner);
  for (const auto& [name, member] : members_) {
    if (used.contains(member.position)) continue;
    const bool is_harmless = !name.starts_with(scope) || IsSideFile(name);
    omitted.push_back({name, "not part of the model that is read from this archive", is_harmless});
  }
  for (Omission& each : omitted) each.file = archive_.file->name();
  return omitted;
}

std::string ArchiveTree::NameIn(const fs::path& path) const {
  return Normalised(path.lexically_relative(root_));
}

std::string ArchiveTree::LabelOf(const std::string& name) const {
  return Cat(archive_.file->name(), "/", Printable(name));
}

absl::StatusOr<FileTree::Kind> ArchiveTree::KindOf(const fs::path& path) const {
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
  if (found == members_.end()) return Annotate(LabelOf(name), SystemError(ENOENT, "cannot open"));
  const auto& [position, entry] = found->second;
  if (const auto doubt = untrusted_.find(position); doubt != untrusted_.end())
    return Annotate(LabelOf(name), doubt->second);

  // Links can give one member any number of names.
  const bool is_new = opened_.insert(name).second;
  if (is_new) opened_bytes_ += entry.size;
  LC_RETURN_IF_ERROR(
      Annotate(LabelOf(name),
               CheckExpansion(archive_.limits, archive_.file->size().value_or(0), opened_bytes_)));

  if (entry.offset) {
    return OpenRange(archive_.file, *entry.offset, entry.size, LabelOf(name));
  }
  if (is_new && !kept_.contains(position) && ++streamed_ == kMaxStreamedMembers + 1) {
    LC_RETURN_IF_ERROR(Annotate(archive_.file->name(), KeepAll()));
  }
  if (const auto kept = kept_.find(position); kept != kept_.end()) return kept->second;
  return std::make_shared<PackedMember>(LabelOf(name), archive_, position);
}

}  // namespace loadcombine
