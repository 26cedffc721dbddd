#include "convert/views/gatherer.h"

#include <atomic>
#include <list>
#include <mutex>

#include "convert/views/box.h"
#include "convert/views/derived_source.h"
#include "serialize/format/runs.h"

namespace loadcombine {

// Consecutive bytes of a gathered tensor. Whoever needs them first reads them.
struct Tile {
  std::uint64_t tensor;
  std::uint64_t begin;
  std::size_t size;
  std::mutex mutex;
  std::unique_ptr<std::byte[]> bytes;  // Null until then.
  std::atomic<std::size_t> served = 0;
};

class TileCache {
 public:
  static constexpr std::size_t kMinTileBytes = 16 << 20;

  std::uint64_t NumberNewTensor() { return tensors_++; }

  std::shared_ptr<Tile> Find(std::uint64_t tensor, std::uint64_t begin, std::size_t size) {
    constexpr std::size_t kMaxTiles = 64;
    const std::scoped_lock lock(mutex_);
    std::size_t held = size;
    for (const auto& tile : tiles_) {
      if (tile->tensor == tensor && tile->begin == begin) return tile;
      held += tile->size;
    }
    for (; held > 2 * std::max(size, kMinTileBytes) || tiles_.size() >= kMaxTiles;
         tiles_.pop_front())
      held -= tiles_.front()->size;
    const auto tile = std::make_shared<Tile>();
    tile->tensor = tensor;
    tile->begin = begin;
    tile->size = size;
    return tiles_.emplace_back(tile);
  }

  void Drop(const std::shared_ptr<Tile>& tile) {
    const std::scoped_lock lock(mutex_);
    tiles_.remove(tile);
  }

 private:
  std::atomic<std::uint64_t> tensors_ = 0;
  std::mutex mutex_;
  std::list<std::shared_ptr<Tile>> tiles_;  // The oldest first.
};

namespace {

// Each tile of a transposed matrix may take a pass over all of it, so their number is bounded.
std::uint64_t TileBytesFor(const Record& record) {
  constexpr std::uint64_t kPasses = 8;
  return std::max<std::uint64_t>(TileCache::kMinTileBytes,
                                 std::min(record.bytes, LoadedBytes(record)) / kPasses);
}

// A tile has one position on each axis before `cut_`, a range on that one, and all of the others.
class GatheredSource final : public DerivedSource {
 public:
  GatheredSource(const Record& record, const View& view, std::shared_ptr<TileCache> cache)
      : DerivedSource(record.source, LoadedBytes(record)),
        record_(record),
        start_(view.start),
        tile_bytes_(TileBytesFor(record)),
        axes_(record.shape.size()),
        cache_(std::move(cache)),
        number_(cache_->NumberNewTensor()) {
    std::uint64_t stride = SizeOf(record.dtype);
    for (std::size_t axis = axes_.size(); axis-- > 0; stride *= record.shape[axis]) {
      axes_[axis] = {static_cast<std::uint64_t>(record.shape[axis]),
                     static_cast<std::uint64_t>(view.strides[axis]), stride};
      if (stride <= tile_bytes_) cut_ = axis;
    }
    if (axes_.empty()) axes_.push_back({1, 0, stride});
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    const Axis& cut = axes_[cut_];
    const std::uint64_t whole = cut.size * cut.to_stride;
    const std::uint64_t most = tile_bytes_ / cut.to_stride * cut.to_stride;
    while (!out.empty()) {
      const std::uint64_t begin = offset - offset % whole % most;
      const std::size_t size = std::min(most, whole - begin % whole);
      const std::size_t count = std::min<std::uint64_t>(out.size(), begin + size - offset);
      LC_RETURN_IF_ERROR(count == size
                             ? Gather(begin, out.first(size))
                             : CopyFromTile(begin, size, offset - begin, out.first(count)));
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status CopyFromTile(std::uint64_t begin, std::size_t size, std::size_t skipped,
                            std::span<std::byte> out) {
    const std::shared_ptr<Tile> tile = cache_->Find(number_, begin, size);
    if (const std::scoped_lock lock(tile->mutex); tile->bytes == nullptr) {
      auto bytes = std::make_unique_for_overwrite<std::byte[]>(size);
      LC_RETURN_IF_ERROR(Gather(begin, {bytes.get(), size}));
      tile->bytes = std::move(bytes);
    }
    std::copy_n(&tile->bytes[skipped], out.size(), out.data());
    if ((tile->served += out.size()) >= size) cache_->Drop(tile);
    return absl::OkStatus();
  }

  absl::Status Gather(std::uint64_t begin, std::span<std::byte> out) const {
    Box box{start_, out.data(), {axes_.data() + cut_, axes_.data() + axes_.size()}};
    box.axes[0].size = out.size() / box.axes[0].to_stride;
    for (const Axis& axis : std::span(axes_).first(cut_ + 1)) {
      box.from += begin / axis.to_stride % axis.size * axis.from_stride;
    }
    return ReadBox(record_, box);
  }

  Record record_;
  std::uint64_t start_;
  std::uint64_t tile_bytes_;
  std::vector<Axis> axes_;
  std::size_t cut_ = 0;
  std::shared_ptr<TileCache> cache_;
  std::uint64_t number_;
};

}  // namespace

Gatherer::Gatherer() : cache_(std::make_shared<TileCache>()) {}

Record Gatherer::Resolve(Record record) const {
  if (!record.view) return record;
  const std::uint64_t bytes = LoadedBytes(record);
  // Checksums are of blocks that are counted from the start of the whole payload.
  const bool keeps_checks = !record.seal || bytes == record.bytes;
  if (bytes > 0 && !(Runs(record).is_contiguous() && keeps_checks)) {
    auto source = std::make_shared<GatheredSource>(record, *record.view, cache_);
    return WithPayload(std::move(record), std::move(source));
  }
  if (bytes > 0) record.offset += record.view->start;
  if (!keeps_checks) record.seal = nullptr;
  record.bytes = bytes;
  record.view = std::nullopt;
  return record;
}

}  // namespace loadcombine
