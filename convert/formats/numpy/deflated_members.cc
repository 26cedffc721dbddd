#include "convert/formats/numpy/deflated_members.h"

#include <cstring>
#include <mutex>

#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {
namespace {

class InflatedMember final : public DerivedSource {
 public:
  InflatedMember(std::shared_ptr<DeflatedMembers> members, const std::shared_ptr<ByteSource>& file,
                 std::size_t position, const ArchiveEntry& entry, std::uint64_t start)
      : DerivedSource(file, entry.size - start),
        members_(std::move(members)),
        position_(position),
        entry_(entry),
        start_(start) {}

  void WillRead(std::uint64_t /*offset*/, std::uint64_t /*bytes*/,
                ReadAhead& ahead) const override {
    if (ahead.IsFirstRangeOf(*this))
      ahead.Add(upstream(), entry_.packed.offset, entry_.packed.bytes);
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    const std::lock_guard lock(mutex_);
    DeflatedMembers::Bytes bytes = bytes_.lock();
    if (bytes == nullptr) {
      const auto inflated = members_->Inflate(position_, entry_.size);
      LC_RETURN_IF_ERROR(Annotate(Printable(entry_.name), inflated.status()));
      bytes_ = bytes = *inflated;
      served_ = 0;
    }
    std::memcpy(out.data(), &(*bytes)[start_ + offset], out.size());

    served_ += out.size();
    if (served_ >= entry_.size - start_) members_->Release(bytes);
    return absl::OkStatus();
  }

  std::shared_ptr<DeflatedMembers> members_;
  std::size_t position_;
  ArchiveEntry entry_;
  std::uint64_t start_;

  ForkSafeMutex mutex_{&bytes_};
  std::weak_ptr<const std::string> bytes_;
  std::uint64_t served_ = 0;  // Since it was last inflated.
};

}  // namespace

DeflatedMembers::DeflatedMembers(Archive archive) : archive_(std::move(archive)) {
  archive_.is_headers_only = false;
}

std::shared_ptr<ByteSource> DeflatedMembers::Open(std::size_t position, const ArchiveEntry& entry,
                                                  std::uint64_t start) {
  return std::make_shared<InflatedMember>(shared_from_this(), archive_.file, position, entry,
                                          start);
}

absl::StatusOr<DeflatedMembers::Bytes> DeflatedMembers::Inflate(std::size_t position,
                                                                std::uint64_t size) {
  constexpr std::size_t kMaxIdleReaders = 16;
  constexpr std::size_t kMaxCachedBytes = 64 << 20;
  LC_RETURN_IF_ERROR(archive_.limits.Check(Limit::kMemory, size));

  // Takes the nearest reader that has not passed the member.
  std::size_t next = 0;
  std::unique_ptr<ArchiveReader> reader;
  if (const std::lock_guard lock(mutex_); idle_.lower_bound(position) != idle_.end()) {
    Readers::node_type nearest = idle_.extract(idle_.lower_bound(position));
    next = nearest.key();
    reader = std::move(nearest.mapped());
  }
  if (reader == nullptr) {
    LC_ASSIGN_OR_RETURN(reader, ArchiveReader::Open(archive_));
  }
  for (; next <= position; ++next) LC_RETURN_IF_ERROR(reader->Next().status());

  // Asking for one byte more reaches the CRC. The string grows in steps, between the polls.
  std::string bytes;
  bytes.reserve(size + 1);
  std::size_t got = 0;
  while (got == bytes.size() && got <= size) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    bytes.resize(std::min<std::uint64_t>(got + kBytesBetweenPolls, size + 1));
    LC_ASSIGN_OR_RETURN(const std::size_t more,
                        reader->Read(std::as_writable_bytes(std::span(bytes).subspan(got))));
    got += more;
  }
  if (got != size) return DataLoss("the member is not of the size that was listed");

  const std::lock_guard lock(mutex_);
  if (idle_.size() == kMaxIdleReaders) idle_.erase(idle_.begin());
  idle_.emplace(next, std::move(reader));

  Bytes inflated = cached_.emplace_back(std::make_shared<const std::string>(std::move(bytes)));
  cached_bytes_ += inflated->size();
  while (cached_.size() > 2 && cached_bytes_ > kMaxCachedBytes) {
    cached_bytes_ -= cached_.front()->size();
    cached_.pop_front();
  }
  return inflated;
}

void DeflatedMembers::Release(const Bytes& bytes) {
  const std::lock_guard lock(mutex_);
  cached_bytes_ -= std::erase(cached_, bytes) * bytes->size();
}

}  // namespace loadcombine
