#include "convert/views/box.h"

#include <algorithm>
#include <cstring>

#include "core/status.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {
namespace {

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

std::uint64_t ReachOf(const Axis& axis) { return (axis.size - 1) * axis.from_stride; }

// Halves a box until each part is a short and dense stretch of the payload.
class BoxReader {
 public:
  explicit BoxReader(const Record& record)
      : record_(record),
        element_bytes_(SizeOf(record.dtype)),
        coalescing_(ReadCoalescingFor(*record.source, /*is_direct=*/false)) {}

  absl::Status Read(Box box) {
    std::uint64_t span = element_bytes_;
    for (const Axis& axis : box.axes) span += ReachOf(axis);
    if (span <= coalescing_.window_bytes && span <= WorthReading(box)) return Copy(box, span);
    Axis& longest = *std::max_element(box.axes.begin(), box.axes.end(),
                                      [](auto& a, auto& b) { return ReachOf(a) < ReachOf(b); });
    const std::uint64_t size = std::exchange(longest.size, longest.size / 2);
    LC_RETURN_IF_ERROR(Read(box));
    box.from += longest.size * longest.from_stride;
    box.to += longest.size * longest.to_stride;
    longest.size = size - longest.size;
    return Read(std::move(box));
  }

 private:
  // The box's own bytes, and a gap for each read that this would save.
  std::uint64_t WorthReading(const Box& box) const {
    std::uint64_t runs = 1;
    std::uint64_t run_bytes = element_bytes_;
    auto axes = box.axes;
    std::sort(axes.begin(), axes.end(),
              [](auto& a, auto& b) { return a.from_stride < b.from_stride; });
    for (const Axis& axis : axes) {
      if (axis.from_stride <= run_bytes) {
        run_bytes += ReachOf(axis);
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

}  // namespace

absl::Status ReadBox(const Record& record, const Box& box) { return BoxReader(record).Read(box); }

}  // namespace loadcombine
