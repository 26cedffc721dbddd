#include "serialize/io/read_ahead_tree.h"

#include <algorithm>
#include <utility>

#include "core/parallel.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

// The first bytes of so many files fit in the cache until they are parsed.
constexpr std::size_t kMaxFilesOpenedTogether = 2048;

std::uint64_t PrefetchBytesOf(const OpenOptions& options) {
  const std::uint64_t limit = options.limits.Get(Limit::kMemory);
  return limit == 0 ? options.prefetch_bytes : std::min(options.prefetch_bytes, limit);
}

// A mount's file is given away, as it has a descriptor, and so is one that can be read only once.
bool IsSharedByOpeners(const ByteSource& source) { return source.is_remote() && source.size(); }

}  // namespace

ReadAheadTree::ReadAheadTree(const FileTree& tree, const OpenOptions& options)
    : tree_(tree),
      prefetch_bytes_(PrefetchBytesOf(options)),
      is_slow_(tree.is_thread_safe() && !tree.is_local()) {}

std::shared_ptr<ByteSource> ReadAheadTree::Adopt(const std::shared_ptr<ByteSource>& source) const {
  if (source == nullptr || !(source->is_remote() || source->reads_ahead())) return source;
  is_slow_ = true;
  if (budget_ == nullptr && prefetch_bytes_ > 0) {
    const std::uint64_t room = AvailableMemory().value_or(2 * kDefaultPrefetchBytes) / 2;
    budget_ = std::make_shared<std::atomic<std::uint64_t>>(std::min(prefetch_bytes_, room));
  }
  std::shared_ptr<ByteSource> adopted = WithReadAheadIfRemote(source, budget_);
  early_bytes_left_ -= StartEarly(*adopted, early_bytes_left_);
  return adopted;
}

void ReadAheadTree::WillOpen(const UpcomingFiles& files) const { upcoming_.push_back(files); }

absl::StatusOr<FileTree::Kind> ReadAheadTree::KindOf(const std::filesystem::path& path) const {
  if (!is_slow_) return tree_.KindOf(path);
  LC_RETURN_IF_ERROR(OpenUpcomingWith(path));
  std::optional<Kind>& kind = found_[path].kind;
  if (!kind) {
    LC_ASSIGN_OR_RETURN(kind, tree_.KindOf(path));
  }
  return *kind;
}

absl::StatusOr<std::shared_ptr<ByteSource>> ReadAheadTree::OpenOnce(
    const std::filesystem::path& path, bool briefly) const {
  if (is_slow_) {
    LC_RETURN_IF_ERROR(OpenUpcomingWith(path));
    Found& found = found_[path];
    if (found.source != nullptr && found.is_brief == briefly)
      return IsSharedByOpeners(*found.source) ? found.source : std::move(found.source);
  }

  LC_ASSIGN_OR_RETURN(const auto opened, briefly ? tree_.OpenBriefly(path) : tree_.Open(path));
  std::shared_ptr<ByteSource> source = Adopt(opened);
  if (source != nullptr && IsSharedByOpeners(*source)) {
    Found& found = found_[path];
    found.source = source;
    found.is_brief = briefly;
  }
  return source;
}

// Nothing is opened early until one of the files is asked for, and the tree is known to be slow.
absl::Status ReadAheadTree::OpenUpcomingWith(const std::filesystem::path& path) const {
  if (found_.contains(path)) return absl::OkStatus();
  for (UpcomingFiles& files : upcoming_) {
    const auto wanted = std::ranges::find_if(
        files.names, [&](const std::string& name) { return files.folder / name == path; });
    if (wanted == files.names.end()) continue;

    std::rotate(files.names.begin(), wanted, files.names.end());
    const auto end = files.names.begin() +
                     std::min<std::ptrdiff_t>(std::ssize(files.names), kMaxFilesOpenedTogether);
    const std::vector<std::string> names(files.names.begin(), end);
    files.names.erase(files.names.begin(), end);
    return OpenTogether(files, names);
  }
  return absl::OkStatus();
}

absl::Status ReadAheadTree::OpenTogether(const UpcomingFiles& files,
                                         std::span<const std::string> names) const {
  std::vector<std::pair<const std::filesystem::path, Found>*> entries;
  for (const std::string& name : names) {
    const auto [entry, is_new] = found_.try_emplace(files.folder / name);
    if (is_new) entries.push_back(&*entry);
  }
  const std::size_t threads = std::min(entries.size(), kMaxWaitingThreads);

  const auto open = [&](std::size_t task, std::size_t /*worker*/) {
    auto& [path, found] = *entries[task];
    if (const absl::StatusOr<Kind> kind = tree_.KindOf(path); kind.ok()) found.kind = *kind;
    if (found.kind != Kind::kFile) return absl::OkStatus();
    found.is_brief = files.are_opened_briefly;
    auto source = found.is_brief ? tree_.OpenBriefly(path) : tree_.Open(path);
    if (source.ok()) found.source = *std::move(source);
    return absl::OkStatus();
  };
  LC_RETURN_IF_ERROR(ParallelFor(entries.size(), tree_.is_thread_safe() ? threads : 1, open));
  for (auto* entry : entries) entry->second.source = Adopt(entry->second.source);

  const auto read_headers = [&](std::size_t task, std::size_t /*worker*/) {
    const std::shared_ptr<ByteSource>& source = entries[task]->second.source;
    if (source == nullptr || !source->reads_ahead() || !source->size()) return absl::OkStatus();
    if (files.read_headers) {
      files.read_headers(source);
    } else {
      HeadOf(*source).IgnoreError();
    }
    return absl::OkStatus();
  };
  return ParallelFor(entries.size(), threads, read_headers);
}

}  // namespace loadcombine
