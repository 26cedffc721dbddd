#include "convert/verify/file_hasher.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"
#include "serialize/io/sequential_source.h"

namespace loadcombine {
namespace {

// A read fills a gap of up to this many times its own size. So a payload's read bridges another
// thread's chunk, while a walk over the headers does not hash the file ahead of the load.
constexpr std::uint64_t kMaxGapPerByteRead = 64;

constexpr std::size_t kHashingReadBytes = 1 << 20;

class HashedFile final : public ByteSource {
 public:
  explicit HashedFile(const std::shared_ptr<FileHasher>& hasher)
      : ByteSource(hasher->file()->name(), hasher->file()), hasher_(hasher) {}

  std::optional<std::uint64_t> size() const override { return upstream().size(); }
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    return hasher_->Read(offset, out);
  }
  const std::byte* memory() const override { return upstream().memory(); }
  std::optional<Buffer> Map() const override { return upstream().Map(); }
  std::optional<FileRegion> file_region() const override { return upstream().file_region(); }
  const ByteSource* ordered_source() const override {
    return hasher_->is_under_way() ? this : upstream().ordered_source();
  }

 private:
  std::shared_ptr<FileHasher> hasher_;
};

// Its base class reads even the bytes that are skipped.
class HashedStream final : public SequentialSource {
 public:
  explicit HashedStream(const std::shared_ptr<FileHasher>& hasher)
      : SequentialSource(hasher->file()->name(), hasher->file()), hasher_(hasher) {}

 private:
  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    LC_ASSIGN_OR_RETURN(const std::size_t got, hasher_->Read(offset_, out));
    offset_ += got;
    return got;
  }

  std::shared_ptr<FileHasher> hasher_;
  std::uint64_t offset_ = 0;
};

}  // namespace

// A place in the queue for the hash, which the destructor gives up.
class FileHasher::Turn {
 public:
  Turn(FileHasher& owner, std::uint64_t offset) : owner_(owner) {
    const std::lock_guard lock(owner_.mutex_);
    place_ = owner_.queue_.insert(offset);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    const std::lock_guard lock(owner_.mutex_);
    owner_.queue_.erase(place_);
    if (is_taken_) owner_.is_turn_taken_ = false;
    owner_.turn_has_ended_.notify_all();
  }

  absl::Status Await() {
    constexpr std::chrono::milliseconds kBetweenPolls{5};
    const auto has_come = [&] { return !owner_.is_turn_taken_ && place_ == owner_.queue_.begin(); };
    while (true) {
      LC_RETURN_IF_ERROR(CheckInterruption());  // Not under the lock, since it may call Python.
      std::unique_lock lock(owner_.mutex_);
      if (!owner_.turn_has_ended_.wait_for(lock, kBetweenPolls, has_come)) continue;
      is_taken_ = owner_.is_turn_taken_ = true;
      return absl::OkStatus();
    }
  }

 private:
  FileHasher& owner_;
  std::multiset<std::uint64_t>::iterator place_;
  bool is_taken_ = false;
};

void FileHasher::Start(const std::vector<HashAlgorithm>& algorithms) {
  if (!hashers_.empty()) return;
  for (const HashAlgorithm algorithm : algorithms)
    hashers_.try_emplace(algorithm, algorithm, file_->size().value_or(0));
  is_under_way_ = !hashers_.empty() && file_->size() != 0;
}

absl::StatusOr<std::size_t> FileHasher::Read(std::uint64_t offset, std::span<std::byte> out) {
  if (!is_under_way_ || offset + out.size() <= position_) return file_->Read(offset, out);

  Turn turn(*this, offset);
  LC_ASSIGN_OR_RETURN(const std::size_t got, file_->Read(offset, out));
  LC_RETURN_IF_ERROR(turn.Await());
  if (offset > position_ + kMaxGapPerByteRead * got) return got;

  LC_RETURN_IF_ERROR(HashUpTo(offset));
  if (is_under_way_ && position_ <= offset + got)
    Consume(out.first(got).subspan(position_ - offset), got < out.size());
  return got;
}

absl::Status FileHasher::Advance() {
  Turn turn(*this, position_);
  LC_RETURN_IF_ERROR(turn.Await());
  return Annotate(file_->name(), HashUpTo(position_ + kBytesBetweenPolls));
}

absl::Status FileHasher::HashUpTo(std::uint64_t offset) {
  const std::uint64_t end = std::min(offset, file_->size().value_or(offset));
  while (is_under_way_ && position_ < end) {
    const std::size_t wanted = std::min<std::uint64_t>(end - position_, kHashingReadBytes);
    if (scratch_.size() < wanted) scratch_.resize(wanted);
    const std::span<std::byte> bytes = std::span(scratch_).first(wanted);
    LC_ASSIGN_OR_RETURN(const std::size_t got, file_->Read(position_, bytes));
    Consume(bytes.first(got), got < wanted);
  }
  return absl::OkStatus();
}

void FileHasher::Consume(std::span<const std::byte> bytes, bool is_last) {
  for (auto& [algorithm, hasher] : hashers_) hasher.Update(bytes);
  position_ += bytes.size();
  if (!is_last && position_ < file_->size().value_or(UINT64_MAX)) return;
  scratch_ = std::vector<std::byte>();
  is_under_way_ = false;
}

std::shared_ptr<ByteSource> SourceThrough(const std::shared_ptr<FileHasher>& hasher) {
  if (hasher->file()->size()) return std::make_shared<HashedFile>(hasher);
  return std::make_shared<HashedStream>(hasher);
}

}  // namespace loadcombine
