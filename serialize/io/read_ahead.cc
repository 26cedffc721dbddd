#include "serialize/io/read_ahead.h"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>

#include "core/platform/fork_safe_mutex.h"
#include "serialize/io/read_window.h"
#include "serialize/io/slow_file.h"

namespace loadcombine {
namespace {

// It leaves the bytes as they are, so it keeps the fast paths.
class ReadAheadSource final : public ByteSource {
 public:
  ReadAheadSource(const std::shared_ptr<ByteSource>& source, bool awaits_reads)
      : ByteSource(source->name(), source), source_(source), awaits_reads_(awaits_reads) {}

  ~ReadAheadSource() override {
    const std::lock_guard lock(mutex_);
    ForgetIfForked();
  }

  std::optional<std::uint64_t> size() const override { return upstream().size(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    return file()->Read(offset, out);
  }

  const std::byte* memory() const override { return upstream().memory(); }
  std::optional<Buffer> Map() const override { return upstream().Map(); }
  std::optional<FileRegion> file_region() const override { return upstream().file_region(); }
  absl::Status CheckUnchanged() const override { return file()->CheckUnchanged(); }
  bool reads_ahead() const override { return true; }

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    const std::uint64_t end = size().value_or(0);
    if (offset < end) ahead.AddOfFile(file(), {offset, offset + std::min(bytes, end - offset)});
  }

  // The source, if the library has wrapped it without being asked. Otherwise null.
  ByteSource* callers_source() const { return awaits_reads_ ? source_.get() : nullptr; }

  std::shared_ptr<SlowFile> file() const {
    const std::lock_guard lock(mutex_);
    ForgetIfForked();
    if (file_ == nullptr) file_ = std::make_shared<SlowFile>(source_, awaits_reads_);
    return file_;
  }

 private:
  // The parent's state may be half changed, and waits for threads that the child lacks. So it
  // leaks.
  void ForgetIfForked() const {
    if (file_ != nullptr && &file_->cache() != &BlockCache::OfThisProcess())
      std::construct_at(&file_);
  }

  std::shared_ptr<ByteSource> source_;
  bool awaits_reads_;
  mutable std::shared_ptr<SlowFile> file_;  // Made on first use.
  mutable ForkSafeMutex mutex_{&file_};
};

// The deleter of a pointer to the caller's source, through which its wrapper is found again.
struct WrapperOwner {
  void operator()(ByteSource* /*source*/) { wrapper = nullptr; }
  std::shared_ptr<ReadAheadSource> wrapper;
};

bool CanGainReadAhead(const std::shared_ptr<ByteSource>& source) {
  return source != nullptr && !source->reads_ahead() && source->size() &&
         source->memory() == nullptr;
}

}  // namespace

std::shared_ptr<ByteSource> WithReadAhead(const std::shared_ptr<ByteSource>& source) {
  if (!CanGainReadAhead(source)) return source;
  return std::make_shared<ReadAheadSource>(source, /*awaits_reads=*/false);
}

std::shared_ptr<ByteSource> WithReadAheadIfRemote(const std::shared_ptr<ByteSource>& source,
                                                  const PrefetchBudget& budget) {
  std::shared_ptr<ByteSource> result = source;
  if (LacksReadAhead(source) && CanGainReadAhead(source)) {
    const WrapperOwner* const owner = std::get_deleter<WrapperOwner>(source);
    result = owner != nullptr && owner->wrapper->callers_source() == source.get()
                 ? owner->wrapper
                 : std::make_shared<ReadAheadSource>(source, /*awaits_reads=*/true);
  }
  if (const auto* wrapper = budget ? dynamic_cast<ReadAheadSource*>(result.get()) : nullptr)
    wrapper->file()->SetBudget(budget);
  return result;
}

std::shared_ptr<ByteSource> AsCallerGaveIt(const std::shared_ptr<ByteSource>& source) {
  const auto wrapper = std::dynamic_pointer_cast<ReadAheadSource>(source);
  if (wrapper == nullptr || wrapper->callers_source() == nullptr) return source;
  return {wrapper->callers_source(), WrapperOwner{wrapper}};
}

std::uint64_t StartEarly(const ByteSource& source, std::uint64_t bytes) {
  const auto* wrapper = dynamic_cast<const ReadAheadSource*>(&source);
  return wrapper != nullptr ? wrapper->file()->StartEarly(bytes) : 0;
}

ReadAhead::ReadAhead(const ReadAheadOptions& options) : options_(options) {
  options_.window_bytes = std::clamp(options.window_bytes, ReadAheadOptions::kMinWindowBytes,
                                     ReadAheadOptions::kMaxWindowBytes);
}

// In a forked child the window leaks, and with it the files.
ReadAhead::~ReadAhead() {
  if (window_ != nullptr && !window_->is_of_this_process()) std::ignore = window_.release();
}

void ReadAhead::AddOfFile(const std::shared_ptr<SlowFile>& file, Interval span) {
  const auto [known, is_new] = is_cold_.try_emplace(file.get(), false);
  if (is_new && file->IsCold()) {
    files_.push_back(file);
    known->second = true;
  }
  if (known->second) ranges_.push_back({file.get(), span});
}

bool ReadAhead::AddUnlessReadInPlace(const ByteSource& source, std::uint64_t offset,
                                     std::uint64_t bytes) {
  const std::size_t known = ranges_.size();
  Add(source, offset, bytes);
  if (ranges_.size() != known + 1 || ranges_.back().span.size() != bytes ||
      bytes < LinkEstimate::kMinRequestBytes) {
    return false;
  }

  const auto [file, span] = ranges_.back();
  const BlockCache::Lock lock = file->cache().Acquire();
  if (file->blocks().HasPayloadBlockIn(span)) return false;
  ranges_.pop_back();
  return true;
}

void ReadAhead::Start() {
  if (!empty()) window_ = ReadWindow::Open(files_, std::move(ranges_), options_);
}

std::size_t RequestBytesFor(const ByteSource& source) {
  BlockCache& cache = BlockCache::OfThisProcess();
  const BlockCache::Lock lock = cache.Acquire();
  return cache.LinkTo(source.name()).estimate.request_bytes();
}

}  // namespace loadcombine
