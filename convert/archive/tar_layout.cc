// The offsets of a header's fields are those of POSIX's ustar format.
#include "convert/archive/tar_layout.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "serialize/io/cursor.h"

namespace loadcombine {
namespace {

constexpr std::uint64_t kTarBlockBytes = 512;
constexpr std::uint64_t kTarEndMarkBytes = 2 * kTarBlockBytes;
constexpr std::uint64_t kTarRecordBytes = 20 * kTarBlockBytes;

// The bytes from `offset` up to the next multiple of `unit`.
std::uint64_t PaddingTo(std::uint64_t unit, std::uint64_t offset) {
  return (unit - offset % unit) % unit;
}

// Whether the zeros stop where a writer would have, with any common size of record.
bool HasRegularEndMark(const TarLayout& layout) {
  const std::uint64_t mark_end = layout.end_mark + kTarEndMarkBytes;
  if (layout.zeros_end < mark_end) return false;
  const std::uint64_t padding = layout.zeros_end - mark_end;
  const std::uint64_t power_of_two = layout.zeros_end & -layout.zeros_end;
  const std::array<std::uint64_t, 3> records = {kTarRecordBytes, 126 * kTarBlockBytes,
                                                std::max(power_of_two, kTarBlockBytes)};
  return std::ranges::any_of(
      records, [&](std::uint64_t record) { return padding == PaddingTo(record, mark_end); });
}

// The checksum is the sum of the block's bytes, with spaces in its own place.
bool HasTarHeaderChecksum(std::string_view block) {
  constexpr std::size_t kFieldOffset = 148;
  constexpr std::size_t kFieldBytes = 8;
  if (block.size() < kTarBlockBytes) return false;
  std::string_view field = block.substr(kFieldOffset, kFieldBytes);
  std::uint64_t sum = kFieldBytes * ' ';
  for (const char byte : block.substr(0, kTarBlockBytes)) sum += static_cast<unsigned char>(byte);
  for (const char byte : field) sum -= static_cast<unsigned char>(byte);

  while (field.starts_with(' ')) field.remove_prefix(1);
  std::uint64_t stored = 0;
  std::from_chars(field.data(), field.data() + field.size(), stored, 8);
  return stored == sum;
}

// The first header that starts in the first `count` of `bytes`, which lie at `offset`, and at a
// multiple of `alignment`.
std::optional<std::uint64_t> FindTarHeader(std::string_view bytes, std::size_t count,
                                           std::uint64_t offset, std::uint64_t alignment) {
  constexpr std::size_t kMagicOffset = 257;
  for (std::size_t at = bytes.find("ustar", kMagicOffset); at != bytes.npos;
       at = bytes.find("ustar", at + 1)) {
    const std::size_t start = at - kMagicOffset;
    if (start >= count) break;
    if ((offset + start) % alignment == 0 && HasTarHeaderChecksum(bytes.substr(start)))
      return offset + start;
  }
  return std::nullopt;
}

// Why the zeros after the last member may only be a part of other data. `tail` is the end of its
// payload, and `padding` the rest of that block.
std::optional<std::string_view> DoubtAboutEndMark(const TarLayout& layout, std::string_view tail,
                                                  std::string_view padding) {
  if (layout.EndsAsUsual()) return std::nullopt;
  if (padding.find_first_not_of('\0') != padding.npos) return "its padding is not zeros";
  if (layout.zeros_end < std::min(layout.size, layout.end_mark + kTarEndMarkBytes))
    return "neither a header nor an end mark follows it";
  if (HasRegularEndMark(layout)) return std::nullopt;

  // Zeros that start just where the member ends are no accident. Those that start earlier may have
  // taken the place of its last bytes, or have moved up by as many bytes as were lost.
  constexpr std::uint64_t kMaxChanceZeros = 16;
  const std::uint64_t lost = PaddingTo(kTarBlockBytes, layout.zeros_end);
  const std::uint64_t zeros = tail.size() - (tail.find_last_not_of('\0') + 1);
  if (zeros < (lost == 0 ? kMaxChanceZeros : std::min(lost, kMaxChanceZeros))) return std::nullopt;
  return "it ends in a run of zeros that does not stop where an end mark would";
}

// A writer may pad with any number of blocks of zeros.
bool MayBeWhole(const TarLayout& layout, std::string_view padding) {
  return layout.zeros_end == layout.size && layout.size % kTarBlockBytes == 0 &&
         padding.find_first_not_of('\0') == padding.npos;
}

absl::Status SplicedMemberError(std::string_view evidence) {
  return WithErrorKind(ErrorKind::kDamaged,
                       DataLoss("this member cannot be trusted, as ", evidence,
                                "; the tar archive was likely cut and continued by other data"));
}

}  // namespace

bool TarLayout::EndsAsUsual() const {
  const std::uint64_t mark_end = end_mark + kTarEndMarkBytes;
  return zeros_end == size &&
         (size == mark_end || size == mark_end + PaddingTo(kTarRecordBytes, mark_end));
}

bool TarLayout::IsCut() const {
  return zeros_end == size && (size < end_mark + kTarEndMarkBytes || size % kTarBlockBytes != 0);
}

absl::StatusOr<std::map<std::size_t, absl::Status>> FindSplicedMembers(
    ByteSource& tar, const TarLayout& layout, std::vector<UnusedBytes>& unused) {
  constexpr std::uint64_t kWindowBytes = 256 << 10;
  constexpr std::string_view kWhat = "a member of the tar archive";
  // A second tar that starts inside a block cannot end as usual. Such a header is a member's data.
  const std::uint64_t alignment = layout.EndsAsUsual() ? kTarBlockBytes : 1;

  std::map<std::size_t, absl::Status> spliced;
  Cursor cursor(tar);
  for (std::size_t position = 0; position < layout.payloads.size(); ++position) {
    const ByteRange payload = layout.payloads[position];
    LC_RETURN_IF_ERROR(cursor.Skip(payload.offset - cursor.offset(), kWhat));

    while (cursor.offset() < payload.end() && !spliced.contains(position)) {
      // A header may reach beyond the window. The last window has at least the last block.
      const std::uint64_t rest = payload.end() - cursor.offset();
      const std::size_t count = rest > kWindowBytes + kTarBlockBytes ? kWindowBytes : rest;
      LC_ASSIGN_OR_RETURN(const std::string_view bytes, cursor.Peek(count + kTarBlockBytes));
      if (bytes.size() < count) return CutShort(kWhat, cursor.offset(), count, bytes.size());

      if (const auto header = FindTarHeader(bytes, count, cursor.offset(), alignment)) {
        spliced[position] =
            SplicedMemberError(Cat("another tar's header lies inside it, at offset ", *header));
      } else if (count == rest && position + 1 == layout.payloads.size()) {
        const std::string_view padding = bytes.substr(count, layout.end_mark - payload.end());
        const auto doubt = DoubtAboutEndMark(layout, bytes.substr(0, count), padding);
        if (doubt && MayBeWhole(layout, padding)) {
          unused.push_back(
              {{layout.end_mark, layout.size - layout.end_mark},
               "the last member ends in a run of zeros that goes on through these bytes, and "
               "cannot be trusted if a download stopped in it"});
        } else if (doubt) {
          spliced[position] = SplicedMemberError(*doubt);
        }
      }
      LC_RETURN_IF_ERROR(cursor.Skip(count, kWhat));
    }
  }
  return spliced;
}

}  // namespace loadcombine
