// The source seam: where the bytes of a model come from. A source is a file, memory, a stream, or
// a class of your own. Sources are held by shared_ptr, so models and records keep theirs alive.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "loadcombine/core/buffer.h"
#include "loadcombine/core/cxx20.h"

namespace loadcombine {

// Where a source's bytes lie in a regular file.
struct FileRegion {
  int descriptor;  // Open for as long as the source lives.
  std::uint64_t start;
};

class ReadAhead;  // Private to the library.

// To read from somewhere else, override size() and Read(). Errors need not name the source, since
// the pipeline adds that. WithErrorKind gives them a kind.
//
// To wrap one that can seek, pass it to the constructor as the upstream, and override the same two.
// The wrapper inherits is_remote(), reads_ahead(), ordered_source() and CheckUnchanged(). It never
// inherits memory(), Map() or file_region(), with which a load bypasses Read(), so it is free to
// decrypt or count the bytes. OpenRange makes a wrapper that leaves the bytes as they are, and
// keeps those fast paths.
//
// Thread safety: a source with a size gets calls from several threads at once. One without is read
// once, in order, by one thread at a time.
class ByteSource {
 public:
  explicit ByteSource(std::string name) : name_(std::move(name)) {}
  ByteSource(std::string name, const std::shared_ptr<ByteSource>& upstream)
      : name_(std::move(name)), upstream_(upstream) {}
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // The name that messages use.
  const std::string& name() const { return name_; }

  // Nothing for a source that cannot seek.
  virtual std::optional<std::uint64_t> size() const = 0;

  // Fills `out` from `offset` on and returns the count, which is short only at the end of the
  // source.
  virtual absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) = 0;

  // All the bytes, if they are in memory already. They stay valid for as long as the source lives.
  virtual const std::byte* memory() const { return nullptr; }

  // A new private, copy-on-write mapping of all the bytes, if possible. It may outlive the source.
  virtual std::optional<Buffer> Map() const { return std::nullopt; }

  // Set if the bytes lie unchanged in an open file. A load may then read that file by other means
  // than Read.
  virtual std::optional<FileRegion> file_region() const { return std::nullopt; }

  // True where each Read has a long delay, as over a network. The library then reads ahead, in
  // large requests on threads of its own: docs/guides/network.md.
  virtual bool is_remote() const { return upstream_ != nullptr && upstream_->is_remote(); }

  // True for a result of WithReadAhead, and for a file on a network mount.
  virtual bool reads_ahead() const { return upstream_ != nullptr && upstream_->reads_ahead(); }

  // A hint that this range is to be read next. It does no I/O. A wrapper of another size than its
  // upstream may override this, to pass on the ranges that it will need for these bytes.
  virtual void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const {
    if (upstream_ != nullptr && upstream_->size() == size())
      upstream_->WillRead(offset, bytes, ahead);
  }

  // This source or an upstream, if it is fastest to read from start to end, as one that hashes its
  // bytes is. A load then spreads its threads over such sources. Reads may still come in any order.
  virtual const ByteSource* ordered_source() const {
    return upstream_ != nullptr ? upstream_->ordered_source() : nullptr;
  }

  // Fails, with ErrorKind::kChanged, if the bytes may have changed since the source was opened.
  // Called after the last read.
  virtual absl::Status CheckUnchanged() const {
    return upstream_ != nullptr ? upstream_->CheckUnchanged() : absl::OkStatus();
  }

  // A source that cannot seek must also override the two calls below. No other source needs to.

  // Like Read, but the bytes can be read again.
  virtual absl::StatusOr<std::size_t> Peek(std::uint64_t offset, std::span<std::byte> out) {
    return Read(offset, out);
  }
  // Says that nothing before `offset` is needed any more. Returns `offset`, or the size of the
  // source if that is less.
  virtual absl::StatusOr<std::uint64_t> SkipTo(std::uint64_t offset) {
    return std::min(offset, size().value_or(offset));
  }

 protected:
  // Only for a source that was constructed with one.
  ByteSource& upstream() const { return *upstream_; }

 private:
  std::string name_;
  std::shared_ptr<ByteSource> upstream_;
};

// A regular file, or a pipe or device, which is read as a stream. Unavailable if it will not open.
absl::StatusOr<std::shared_ptr<ByteSource>> OpenFile(const std::filesystem::path& path);

// An open file or pipe, from its current position. The caller keeps `descriptor`, and may close it.
absl::StatusOr<std::shared_ptr<ByteSource>> OpenDescriptor(int descriptor, const std::string& name);

// Borrows `bytes`, which must stay alive and unchanged while the source is in use.
std::shared_ptr<ByteSource> OpenMemory(std::string_view bytes, std::string name = "<memory>");
template <std::same_as<std::string> Temporary>
void OpenMemory(Temporary&& bytes, std::string name = "") = delete;  // Use OwnMemory.

// Keeps `bytes` for as long as the source lives.
std::shared_ptr<ByteSource> OwnMemory(std::string bytes, std::string name = "<memory>");

// Borrows `stream` and reads it from its current position to its end. The stream may be called
// from another thread than the caller's, but never from two at once.
absl::StatusOr<std::shared_ptr<ByteSource>> OpenStream(std::istream& stream,
                                                       std::string name = "<stream>");

// The `size` bytes of `source` from `offset` on, such as a model inside a larger file. It keeps
// `source` alive, and can seek, be mapped or be read directly if `source` can. A range that passes
// the end of `source` reads as a truncated file.
std::shared_ptr<ByteSource> OpenRange(const std::shared_ptr<ByteSource>& source,
                                      std::uint64_t offset, std::uint64_t size, std::string name);

// `source` with read-ahead, unless it has that already or cannot seek. A speculative read that is
// no longer wanted may go on after the result has died, so `source` must own all that it uses.
//
// The library gives read-ahead to any other remote source by itself, but then waits for such reads
// at the end of a load, even of one that fails. Those that OpenOptions::prefetch_bytes starts may
// go on until the model is destroyed.
std::shared_ptr<ByteSource> WithReadAhead(const std::shared_ptr<ByteSource>& source);

}  // namespace loadcombine
