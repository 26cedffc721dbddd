#include "convert/archive/gzip_source.h"

#include <zlib.h>

#include <algorithm>

#include "convert/archive/archive_reader.h"
#include "core/status.h"
#include "serialize/io/file_type.h"
#include "serialize/io/sequential_source.h"

namespace loadcombine {
namespace {

class GzipSource final : public SequentialSource {
 public:
  GzipSource(const std::shared_ptr<ByteSource>& file, Limits limits)
      : SequentialSource(file->name(), file), limits_(std::move(limits)), input_(kStreamingBytes) {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

 private:
  absl::Status Rewind() override {
    inflateReset(&stream_);
    stream_.avail_in = 0;
    file_offset_ = unpacked_ = 0;
    is_between_members_ = false;
    return absl::OkStatus();
  }

  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    std::size_t done = 0;
    while (done < out.size()) {
      if (stream_.avail_in == 0) {
        LC_ASSIGN_OR_RETURN(stream_.avail_in, upstream().Read(file_offset_, input_));
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        file_offset_ += stream_.avail_in;
        if (stream_.avail_in == 0 && is_between_members_) break;
      }
      // Members may follow each other, and zeros may pad the last.
      if (is_between_members_ && *stream_.next_in == 0) {
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      LC_ASSIGN_OR_RETURN(const std::size_t got, Inflate(out.subspan(done)));
      done += got;
      unpacked_ += got;
      LC_RETURN_IF_ERROR(
          CheckExpansion(limits_, upstream().size().value_or(file_offset_), unpacked_));
    }
    return done;
  }

  absl::StatusOr<std::size_t> Inflate(std::span<std::byte> out) {
    const auto room = static_cast<uInt>(std::min<std::size_t>(out.size(), 8 << 20));
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = room;
    const int result = inflate(&stream_, Z_NO_FLUSH);
    is_between_members_ = result == Z_STREAM_END;
    if (is_between_members_) inflateReset(&stream_);
    if (result == Z_OK || is_between_members_) return room - stream_.avail_out;
    if (result == Z_MEM_ERROR) return absl::ResourceExhaustedError("out of memory");
    if (result == Z_BUF_ERROR) {
      return Truncated("the gzip data ends early, at offset ", file_offset_,
                       "; the file is incomplete");
    }
    return DataLoss("the gzip data is damaged before offset ", file_offset_ - stream_.avail_in,
                    " (", stream_.msg != nullptr ? stream_.msg : "no detail", ")");
  }

  Limits limits_;
  std::vector<std::byte> input_;
  std::uint64_t unpacked_ = 0;
  std::uint64_t file_offset_ = 0;
  z_stream stream_{};
  bool is_between_members_ = false;
};

}  // namespace

std::shared_ptr<ByteSource> Gunzip(const std::shared_ptr<ByteSource>& file, const Limits& limits) {
  return std::make_shared<GzipSource>(file, limits);
}

absl::StatusOr<std::shared_ptr<ByteSource>> GunzipIfPacked(const std::shared_ptr<ByteSource>& file,
                                                           const Limits& limits) {
  LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*file));
  return PackingOf(head) == Packing::kGzip ? Gunzip(file, limits) : file;
}

}  // namespace loadcombine
