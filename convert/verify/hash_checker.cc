// Opens a model through hashers, and completes their work on several threads.
#include <algorithm>
#include <atomic>
#include <utility>

#include "convert/open/hub.h"
#include "convert/open/resolve.h"
#include "convert/verify/hash_report.h"
#include "core/parallel.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/convert/hashes.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Less than this is hashed in about the time that a thread takes to start.
constexpr std::uint64_t kMinBytesPerHashingThread = 1 << 20;

// Not a wrong argument, a failing disk, a lack of memory or a change to the file.
bool DamageCouldExplain(const absl::Status& failure) {
  const ErrorKind kind = ErrorKindOf(failure);
  return kind != ErrorKind::kOther && kind != ErrorKind::kChanged;
}

// The folder that a path or a hub name stands for, or else empty.
absl::StatusOr<fs::path> FolderNamedBy(const fs::path& path, const FileTree& tree,
                                       bool may_be_hub_name) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree.KindOf(path));
  if (kind == FileTree::Kind::kFolder) return path;
  const std::optional<HubName> name = ParseHubName(StringOf(path));
  if (kind != FileTree::Kind::kAbsent || !may_be_hub_name || !name) return fs::path();

  const absl::StatusOr<HubCacheEntry> entry = FindInHubCache(*name);
  if (!entry.ok() && !IsMissing(entry.status())) return entry.status();
  return entry.ok() && entry->is_folder ? entry->path : fs::path();
}

// Reads only the first header. The load reports any fault in it.
bool HasOwnChecksums(const Model& model) {
  if (InfoOf(model).verify_checksums) return true;
  bool is_indexed = false;
  const auto note_first = [&](const Record& record) {
    is_indexed = FormatOf(model, {&record, 1}) == "indexed";
    return absl::CancelledError();
  };
  if (CanSeek(model)) WalkRecords(model, note_first).IgnoreError();
  return is_indexed;
}

std::uint64_t BytesLeftOf(const FileHasher* hasher) {
  return hasher->file()->size().value_or(UINT64_MAX) - hasher->hashed_bytes();
}

// The tasks that are worth a thread of their own.
std::size_t CountLongHashes(const std::vector<FileHasher*>& hashers) {
  return std::ranges::count_if(hashers, [](const FileHasher* hasher) {
    return BytesLeftOf(hasher) >= kMinBytesPerHashingThread;
  });
}

}  // namespace

class HashChecker::Impl {
 public:
  explicit Impl(HashOptions options) : options_(std::move(options)) {}

  // `source` is null if `path` names the model.
  absl::StatusOr<NestedModel> Open(const fs::path& path, const std::shared_ptr<ByteSource>& source,
                                   const OpenOptions& options, const FileTree& files,
                                   bool keeps_structure) {
    if (path == "-" && options_.sums == "-")
      return InvalidArgument("the model and its sums cannot both come from standard input");
    const ReadAheadTree read_ahead(files, options);
    CheckedFileFinder finder(read_ahead, options_, options.limits, warnings_);
    LC_RETURN_IF_ERROR(finder.ReadGivenSums());

    // Resolving a name examines files that turn out to be no part of the model.
    HashingTree tree(read_ahead, options_.sums.has_value());
    const absl::StatusOr<ModelLocation> location =
        source ? ResolveModel(tree.Adopt(read_ahead.Adopt(source)), options)
               : ResolveModel(path, options, tree);
    if (location.ok()) tree.ForgetClosedFiles();
    absl::StatusOr<NestedModel> opened =
        location.ok() ? OpenResolved(*location, options, path, keeps_structure) : location.status();
    if (!opened.ok() && !DamageCouldExplain(opened.status())) return opened;

    const auto find_files = [&]() -> absl::Status {
      fs::path folder;
      if (!source) {
        const bool may_be_hub_name = location.ok() ? location->hub.has_value() : files.is_local();
        LC_ASSIGN_OR_RETURN(folder, FolderNamedBy(path, files, may_be_hub_name));
      }
      const auto program = location.ok() ? location->program : std::nullopt;
      LC_ASSIGN_OR_RETURN(
          files_,
          std::move(finder).Find(tree, opened.ok() ? &opened->model : nullptr, program, folder));
      return absl::OkStatus();
    };
    const absl::Status found = find_files();
    if (!opened.ok()) return found.ok() ? Explain(opened.status(), nullptr) : opened.status();
    LC_RETURN_IF_ERROR(found);
    has_own_checksums_ = HasOwnChecksums(opened->model);
    return opened;
  }

  absl::StatusOr<HashReport> Check(const std::function<absl::Status()>& read,
                                   const std::function<bool(const Progress&)>& report_progress) {
    if (const absl::Status status = read ? ReadBesideOtherFiles(read) : absl::OkStatus();
        !status.ok())
      return DamageCouldExplain(status) ? Explain(status, report_progress) : status;

    LC_RETURN_IF_ERROR(HashTheRest(report_progress));
    LC_ASSIGN_OR_RETURN(HashReport report, CompareHashes(files_));
    report.warnings.insert(report.warnings.begin(), warnings_.begin(), warnings_.end());
    if (options_.sums && report.no_hash_warning) {
      // The caller has asked for hashes, so a gap in them is always worth a warning.
      report.warnings.push_back(*std::exchange(report.no_hash_warning, std::nullopt));
    }
    if (has_own_checksums_) report.no_hash_warning.reset();
    return report;
  }

  Progress progress() const {
    Progress sum{.total = 0};
    for (const CheckedFile& file : files_) {
      if (!file.has_expected_hash()) continue;
      const std::optional<std::uint64_t> size = file.hasher->file()->size();
      sum.done += file.hasher->hashed_bytes();
      sum.total = sum.total && size ? std::optional(*sum.total + *size) : std::nullopt;
    }
    return sum;
  }

 private:
  // Longest first, which evens out the threads' work and leaves the calling thread busy to the end.
  std::vector<FileHasher*> Unfinished(std::optional<CheckedFile::Role> role = std::nullopt) const {
    std::vector<FileHasher*> hashers;
    for (const CheckedFile& file : files_) {
      if (file.role == role.value_or(file.role) && file.hasher && file.hasher->is_under_way())
        hashers.push_back(file.hasher.get());
    }
    std::ranges::sort(hashers, std::greater(), BytesLeftOf);
    return hashers;
  }

  // Each file of weights keeps one CPU busy. For as long as `read` takes, the other CPUs start on
  // the folder's other files. A limit on threads is left to `read` to use.
  absl::Status ReadBesideOtherFiles(const std::function<absl::Status()>& read) const {
    const std::vector<FileHasher*> others = Unfinished(CheckedFile::Role::kOther);
    const std::size_t long_hashes = CountLongHashes(others);
    if (options_.threads > 0 || long_hashes == 0) return read();
    const std::size_t cpus = UsableCpus();
    const std::size_t busy =
        std::clamp<std::size_t>(Unfinished(CheckedFile::Role::kWeights).size(), 1, cpus);

    std::atomic<bool> is_reading = true;
    const auto run = [&](std::size_t task, std::size_t /*worker*/) {
      if (task == 0) {
        absl::Status status = WithoutExceptions(read);
        is_reading = false;
        return status;
      }
      FileHasher& hasher = *others[task - 1];
      while (is_reading && hasher.is_under_way()) LC_RETURN_IF_ERROR(hasher.Advance());
      return absl::OkStatus();
    };
    return ParallelFor(1 + others.size(), 1 + std::min(cpus - busy, long_hashes), run);
  }

  absl::Status HashTheRest(const std::function<bool(const Progress&)>& report_progress) const {
    const std::vector<FileHasher*> hashers = Unfinished();
    const std::size_t long_hashes = CountLongHashes(hashers);
    const std::size_t allowed = options_.threads > 0 ? options_.threads : UsableCpus();
    std::size_t threads = std::min(std::max<std::size_t>(long_hashes, 1), allowed);

    // A slow file that is short takes a round trip, and next to no time to hash.
    const auto is_slow = [](const FileHasher* hasher) { return hasher->file()->reads_ahead(); };
    if (options_.threads == 0 && long_hashes == 0 && std::ranges::any_of(hashers, is_slow))
      threads = std::min(hashers.size(), kMaxWaitingThreads);

    std::atomic<bool> has_failed = false;
    const auto advance = [&](FileHasher& hasher, bool reports) -> absl::Status {
      LC_RETURN_IF_ERROR(hasher.Advance());
      if (!reports || !report_progress || report_progress(progress())) return absl::OkStatus();
      return absl::CancelledError("the hashing was cancelled");
    };
    const auto run = [&](std::size_t task, std::size_t worker) {
      FileHasher& hasher = *hashers[task];
      const bool reports =
          worker == 0 && (task == 0 || BytesLeftOf(&hasher) >= kMinBytesPerHashingThread);
      ReadAhead ahead({.window_bytes = ReadAheadOptions::kMaxWindowBytes / threads,
                       .threads = options_.threads,
                       .is_needed = true});
      ahead.Add(*hasher.file(), hasher.hashed_bytes(), BytesLeftOf(&hasher));
      ahead.Start();

      absl::Status status;
      while (status.ok() && !has_failed && hasher.is_under_way()) status = advance(hasher, reports);
      if (!status.ok()) has_failed = true;
      return status;
    };
    return ParallelFor(hashers.size(), threads, run);
  }

  absl::Status Explain(const absl::Status& failure,
                       const std::function<bool(const Progress&)>& report_progress) const {
    absl::Status hashed = HashTheRest(report_progress);
    if (absl::IsCancelled(hashed)) return hashed;
    return hashed.ok() ? ExplainByHashes(failure, files_) : failure;
  }

  HashOptions options_;
  std::vector<CheckedFile> files_;
  std::vector<std::string> warnings_;
  bool has_own_checksums_ = false;
};

HashChecker::HashChecker(HashOptions options) : options_(std::move(options)) {}
HashChecker::HashChecker(HashChecker&&) noexcept = default;
HashChecker& HashChecker::operator=(HashChecker&&) noexcept = default;
HashChecker::~HashChecker() = default;

absl::StatusOr<NestedModel> HashChecker::OpenEither(const fs::path& path,
                                                    const std::shared_ptr<ByteSource>& source,
                                                    const OpenOptions& options,
                                                    const FileTree& files, bool keeps_structure) {
  return WithoutExceptions([&] {
    impl_.reset();
    auto impl = std::make_unique<Impl>(options_);
    absl::StatusOr<NestedModel> opened = impl->Open(path, source, options, files, keeps_structure);
    if (opened.ok()) impl_ = std::move(impl);
    return opened;
  });
}

absl::StatusOr<Model> HashChecker::Open(const fs::path& path, const OpenOptions& options,
                                        const FileTree& files) {
  LC_ASSIGN_OR_RETURN(NestedModel opened,
                      OpenEither(path, nullptr, options, files, /*keeps_structure=*/false));
  return std::move(opened.model);
}

absl::StatusOr<Model> HashChecker::Open(const std::shared_ptr<ByteSource>& source,
                                        const OpenOptions& options) {
  if (source == nullptr) return InvalidArgument("the source is null");
  LC_ASSIGN_OR_RETURN(NestedModel opened,
                      OpenEither({}, source, options, LocalFiles(), /*keeps_structure=*/false));
  return std::move(opened.model);
}

absl::StatusOr<NestedModel> HashChecker::OpenNested(const fs::path& path,
                                                    const OpenOptions& options,
                                                    const FileTree& files) {
  return OpenEither(path, nullptr, options, files, /*keeps_structure=*/true);
}

absl::StatusOr<NestedModel> HashChecker::OpenNested(const std::shared_ptr<ByteSource>& source,
                                                    const OpenOptions& options) {
  if (source == nullptr) return InvalidArgument("the source is null");
  return OpenEither({}, source, options, LocalFiles(), /*keeps_structure=*/true);
}

absl::StatusOr<HashReport> HashChecker::Check(
    const std::function<absl::Status()>& read,
    const std::function<bool(const Progress&)>& progress) {
  if (impl_ == nullptr) return absl::FailedPreconditionError("no model is open");
  return WithoutExceptions([&] { return impl_->Check(read, progress); });
}

Progress HashChecker::progress() const { return impl_ ? impl_->progress() : Progress(); }

}  // namespace loadcombine
