#include "convert/views/gatherer.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <mutex>

#include "convert/views/payloads.h"
#include "core/platform/fork_safe_mutex.h"
#include "serialize/format/runs.h"
#include "serialize/io/read_ahead.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {

// Consecutive bytes of a gathered tensor. Whoever needs them first reads them.
struct Tile {
  std::uint64_t tensor;
  std::uint64_t begin;
  std::size_t size;
  ForkSafeMutex mutex{&bytes};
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

    // Evicts the oldest.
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
  ForkSafeMutex mutex_{&tiles_};
  std::list<std::shared_ptr<Tile>> tiles_;  // The oldest first.
};

namespace {

// Strides are in bytes, and may be 0 in the payload.
struct Axis {
  std::uint64_t size;
  std::uint64_t from_stride;
  std::uint64_t to_stride;
};

// A block of elements that is not empty.
struct Box {
  std::uint64_t from;  // The offset of its first element in the payload.
  std::byte* to;
  absl::InlinedVector<Axis, 4> axes;
};

template <std::size_t kElementBytes>
void CopyAlong(std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  if (axes.empty()) {
    std::memcpy(to, from, kElementBytes);
    return;
  }
  const auto [size, from_stride, to_stride] = axes[0];
  for (std::uint64_t i = 0; i < size; ++i, from += from_stride, to += to_stride) {
    if (axes.size() == 1) {
      std::memcpy(to, from, kElementBytes);
    } else {
      CopyAlong<kElementBytes>(axes.subspan(1), from, to);
    }
  }
}

auto CopierFor(std::size_t element_bytes) {
  if (element_bytes == 1) return CopyAlong<1>;
  if (element_bytes == 2) return CopyAlong<2>;
  if (element_bytes == 4) return CopyAlong<4>;
  return element_bytes == 8 ? CopyAlong<8> : CopyAlong<16>;
}

std::uint64_t ExtentOf(const Axis& axis) { return (axis.size - 1) * axis.from_stride; }

// Copies a box into row-major order. It halves the box along its widest axis until each part spans
// a short, dense range of the payload, which one read then covers.
class BoxReader {
 public:
  explicit BoxReader(const Record& record)
      : record_(record),
        element_bytes_(SizeOf(record.dtype)),
        coalescing_(ReadCoalescingFor(/*is_direct=*/false)) {}

  absl::Status Read(Box box) {
    std::uint64_t span = element_bytes_;
    for (const Axis& axis : box.axes) span += ExtentOf(axis);
    if (span <= coalescing_.window_bytes && span <= MaxUsefulSpan(box)) return Copy(box, span);

    Axis& longest = *std::max_element(box.axes.begin(), box.axes.end(),
                                      [](auto& a, auto& b) { return ExtentOf(a) < ExtentOf(b); });
    const std::uint64_t size = std::exchange(longest.size, longest.size / 2);
    LC_RETURN_IF_ERROR(Read(box));
    box.from += longest.size * longest.from_stride;
    box.to += longest.size * longest.to_stride;
    longest.size = size - longest.size;
    return Read(std::move(box));
  }

 private:
  // The box's own bytes, and a gap for each read that this would save.
  std::uint64_t MaxUsefulSpan(const Box& box) const {
    std::uint64_t runs = 1;
    std::uint64_t run_bytes = element_bytes_;
    auto axes = box.axes;
    std::sort(axes.begin(), axes.end(),
              [](auto& a, auto& b) { return a.from_stride < b.from_stride; });
    for (const Axis& axis : axes) {
      if (axis.from_stride <= run_bytes) {
        run_bytes += ExtentOf(axis);
      } else {
        runs *= axis.size;
      }
    }
    return runs * (run_bytes + coalescing_.gap_bytes);
  }

  absl::Status Copy(const Box& box, std::size_t span) {
    if (window_.size() < span) window_.resize(span);
    const std::span<std::byte> bytes(window_.data(), span);
    LC_RETURN_IF_ERROR(record_.seal ? checker_.Read(record_, box.from, bytes)
                                    : ReadExactly(record_, record_.offset + box.from, bytes));
    auto axes = box.axes;
    axes.erase(std::remove_if(axes.begin(), axes.end(), [](auto& axis) { return axis.size == 1; }),
               axes.end());
    CopierFor(element_bytes_)(axes, window_.data(), box.to);
    return absl::OkStatus();
  }

  const Record& record_;
  std::size_t element_bytes_;
  ReadCoalescing coalescing_;
  RunReader checker_;
  std::vector<std::byte> window_;
};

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

  // A tile can take elements from all over the view, so all of that is added unless it is sparse.
  void WillRead(std::uint64_t /*offset*/, std::uint64_t /*bytes*/,
                ReadAhead& ahead) const override {
    std::uint64_t span = SizeOf(record_.dtype);
    for (const Axis& axis : axes_) span += ExtentOf(axis);
    if (span <= 4 * size().value_or(0) + kMaxRequestGap && ahead.IsFirstRangeOf(*this))
      ahead.Add(*record_.source, record_.offset + start_, span);
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    const Axis& cut = axes_[cut_];
    const std::uint64_t whole = cut.size * cut.to_stride;
    const std::uint64_t full_tile = tile_bytes_ / cut.to_stride * cut.to_stride;
    while (!out.empty()) {
      // Tiles start anew with each position on the axes before the cut.
      const std::uint64_t offset_in_tile = offset % whole % full_tile;
      const std::uint64_t begin = offset - offset_in_tile;
      const std::size_t size = std::min(full_tile, whole - begin % whole);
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
    return BoxReader(record_).Read(box);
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

bool IsInPayload(const View& view, const Record& record) {
  if (view.strides.size() != record.shape.size()) return false;
  if (std::ranges::count(record.shape, 0) > 0) return true;

  const std::size_t element_bytes = SizeOf(record.dtype);
  if (view.start >= record.bytes || view.start % element_bytes != 0) return false;
  std::uint64_t room = record.bytes - view.start;
  for (std::size_t axis = 0; axis < record.shape.size(); ++axis) {
    const std::uint64_t steps = record.shape[axis] - 1;
    const auto stride = static_cast<std::uint64_t>(view.strides[axis]);
    if (steps > 0 && (stride > room / steps || stride % element_bytes != 0)) return false;
    room -= steps * stride;
  }
  return room >= element_bytes;
}

View ColumnMajorView(const Record& record) {
  View view;
  auto stride = static_cast<std::int64_t>(SizeOf(record.dtype));
  for (const std::int64_t size : record.shape) {
    view.strides.push_back(stride);
    stride *= size;
  }
  return view;
}

}  // namespace loadcombine
