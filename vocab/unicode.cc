#include "loadcombine/vocab/unicode.h"

#include <absl/strings/str_format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "vocab/utf8.h"

namespace loadcombine {
namespace {

// Where a wide character has two bytes, as on Windows, a wide string is UTF-16.
constexpr bool kWideIsUtf16 = sizeof(wchar_t) == 2;
using CodePoint = std::conditional_t<kWideIsUtf16, char32_t, wchar_t>;
using CodePoints = std::basic_string<CodePoint>;

constexpr CodePoint kEscapeBase = 0xDC00;

bool IsEscapedByte(CodePoint c) { return c >= kEscapeBase + 0x80 && c <= kEscapeBase + 0xFF; }

// Takes one code point, or one escaped byte, off the front of a non-empty string.
CodePoint TakeCodePoint(std::string_view& bytes) {
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  utf8proc_int32_t c = data[0];
  utf8proc_ssize_t length = 1;
  if (c >= 0x80) {
    length = utf8proc_iterate(data, static_cast<utf8proc_ssize_t>(bytes.size()), &c);
    if (length <= 0) c = kEscapeBase + data[0];
  }
  bytes.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  return static_cast<CodePoint>(c);
}

// The inverse of TakeCodePoint. False for any other surrogate, and above U+10FFFF.
bool AppendExactly(CodePoint c, std::string& bytes) {
  if (IsEscapedByte(c)) {
    bytes.push_back(static_cast<char>(c - kEscapeBase));
    return true;
  }
  if (!utf8proc_codepoint_valid(c)) return false;
  AppendUtf8(static_cast<char32_t>(c), bytes);
  return true;
}

// The length of the "maximal subpart" at the start of invalid UTF-8: the longest prefix that more
// bytes could have made valid, or else one byte.
std::size_t MaximalSubpart(std::string_view bytes) {
  for (std::size_t length = std::min<std::size_t>(3, bytes.size()); length > 1; --length) {
    std::string completed(bytes.substr(0, length));
    completed.resize(4, '\x80');
    std::string_view rest = completed;
    if (!IsEscapedByte(TakeCodePoint(rest)) && completed.size() - rest.size() > length)
      return length;
  }
  return 1;
}

// These ranges cover every character that Unicode 14 to 18 added with a canonical decomposition or
// a combining class, and no older character that has either.
bool IsInertInUnicode13(CodePoint c) {
  struct Range {
    CodePoint first;
    CodePoint last;
  };
  static constexpr auto kRanges = std::to_array<Range>({
      {0x05C8, 0x05C9},   {0x0897, 0x08D2},   {0x0C3C, 0x0C3C},   {0x1715, 0x1715},
      {0x1AC1, 0x1AF0},   {0x1DFA, 0x1DFA},   {0x105C9, 0x105E4}, {0x10D69, 0x10D6D},
      {0x10ECB, 0x10EFF}, {0x10F82, 0x10F85}, {0x11070, 0x11070}, {0x11383, 0x113D0},
      {0x11F41, 0x1612F}, {0x16D68, 0x16D6A}, {0x1D127, 0x1D128}, {0x1D250, 0x1D281},
      {0x1E08F, 0x1E08F}, {0x1E2AE, 0x1E2AE}, {0x1E4EC, 0x1E6F5},
  });
  const auto* range = std::partition_point(kRanges.begin(), kRanges.end(),
                                           [c](const Range& r) { return r.last < c; });
  return range != kRanges.end() && range->first <= c;
}

int CombiningClass(CodePoint c) {
  if (c < 0x300) return 0;
  const int combining_class = utf8proc_get_property(c)->combining_class;
  return combining_class == 0 || IsInertInUnicode13(c) ? 0 : combining_class;
}

// Hangul syllables decompose algorithmically, into letters that are not combining marks.
bool IsHangulSyllable(CodePoint c) { return c >= 0xAC00 && c <= 0xD7A3; }

// True for most characters: they have no decomposition, and no mark moves past them.
bool IsStable(CodePoint c) {
  if (c < 0xC0) return true;
  const utf8proc_property_t* property = utf8proc_get_property(c);
  return property->decomp_seqindex == UINT16_MAX && property->combining_class == 0 &&
         !IsHangulSyllable(c);
}

void AppendDecomposed(CodePoint c, CodePoints& out) {
  std::array<utf8proc_int32_t, 8> parts{};  // The longest canonical decomposition has four.
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(c, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  if (static_cast<CodePoint>(parts[0]) == c || IsInertInUnicode13(c)) {
    out.push_back(c);
    return;
  }
  for (utf8proc_ssize_t i = 0; i < count; ++i) out.push_back(static_cast<CodePoint>(parts[i]));
}

// Canonical ordering: a stable sort of each run of marks by combining class. utf8proc's own knows
// the newer marks, and is quadratic in a run's length.
void OrderMarks(CodePoints& text) {
  const auto is_mark = [](CodePoint c) { return CombiningClass(c) != 0; };
  const auto by_class = [](CodePoint a, CodePoint b) {
    return CombiningClass(a) < CombiningClass(b);
  };
  auto run = std::find_if(text.begin(), text.end(), is_mark);
  while (run != text.end()) {
    const auto end = std::find_if_not(run + 1, text.end(), is_mark);
    if (!std::is_sorted(run, end, by_class)) std::stable_sort(run, end, by_class);
    run = std::find_if(end, text.end(), is_mark);
  }
}

bool Decompose(std::string_view utf8, CodePoints& out) {
  out.clear();
  // Each decomposition is in order, so only one that starts with a mark can break the order.
  bool may_be_out_of_order = false;
  while (!utf8.empty()) {
    const CodePoint c = TakeCodePoint(utf8);
    if (IsEscapedByte(c)) return false;
    if (IsStable(c)) {
      out.push_back(c);
      continue;
    }
    const std::size_t start = out.size();
    AppendDecomposed(c, out);
    may_be_out_of_order = may_be_out_of_order || CombiningClass(out[start]) != 0;
  }
  if (may_be_out_of_order) OrderMarks(out);
  return true;
}

void AppendWide(CodePoint c, std::wstring& out) {
  if (kWideIsUtf16 && c > 0xFFFF) {
    out.push_back(static_cast<wchar_t>(0xD800 + ((c - 0x10000) >> 10)));
    c = 0xDC00 + (c & 0x3FF);
  }
  out.push_back(static_cast<wchar_t>(c));
}

// Takes one element, or one surrogate pair of UTF-16, off the front of a non-empty string. ToWide
// never puts an escaped byte after a high surrogate, so a pair cannot be mistaken for one.
CodePoint TakeWide(std::wstring_view& wide) {
  const CodePoint first = wide[0];
  wide.remove_prefix(1);
  if (!kWideIsUtf16 || first >> 10 != 0xD800 >> 10 || wide.empty() || wide[0] >> 10 != 0xDC00 >> 10)
    return first;
  const CodePoint second = wide[0];
  wide.remove_prefix(1);
  return 0x10000 + ((first & 0x3FF) << 10 | (second & 0x3FF));
}

// Marks are ordered as code points, so UTF-16 is made only afterwards.
template <typename Wide>
bool DecomposeToWide(std::string_view utf8, Wide& out) {
  if constexpr (std::is_same_v<Wide, CodePoints>) {
    return Decompose(utf8, out);
  } else {
    CodePoints points;
    const bool is_valid = Decompose(utf8, points);
    out.clear();
    for (const CodePoint c : points) AppendWide(c, out);
    return is_valid;
  }
}

bool IsInvisible(CodePoint c) {
  const utf8proc_category_t category = utf8proc_category(c);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

}  // namespace

std::optional<std::size_t> FindInvalidUtf8(std::string_view bytes) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::size_t offset = bytes.size() - rest.size();
    if (IsEscapedByte(TakeCodePoint(rest))) return offset;
  }
  return std::nullopt;
}

std::string WithValidUtf8(std::string_view bytes) {
  std::string text;
  while (const std::optional<std::size_t> invalid = FindInvalidUtf8(bytes)) {
    text += bytes.substr(0, *invalid);
    AppendUtf8(kReplacementCharacter, text);
    bytes.remove_prefix(*invalid + MaximalSubpart(bytes.substr(*invalid)));
  }
  text += bytes;
  return text;
}

void DecodeExactly(std::string_view bytes, std::wstring& out) {
  out.clear();
  while (!bytes.empty()) AppendWide(TakeCodePoint(bytes), out);
}

bool DecodeToNfd(std::string_view utf8, std::wstring& out) { return DecomposeToWide(utf8, out); }

std::wstring ToWide(std::string_view bytes) {
  std::wstring wide;
  wide.reserve(bytes.size());
  DecodeExactly(bytes, wide);
  return wide;
}

std::optional<std::string> ToUtf8(std::wstring_view wide) {
  std::string bytes;
  while (!wide.empty()) {
    if (!AppendExactly(TakeWide(wide), bytes)) return std::nullopt;
  }
  return bytes;
}

std::optional<std::string> EncodeExactly(std::u32string_view points) {
  std::string bytes;
  for (const char32_t c : points) {
    if (!AppendExactly(static_cast<CodePoint>(c), bytes)) return std::nullopt;
  }
  return bytes;
}

std::optional<std::wstring> ToNfd(std::string_view utf8) {
  std::wstring wide;
  wide.reserve(utf8.size());
  if (!DecodeToNfd(utf8, wide)) return std::nullopt;
  return wide;
}

std::string Printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const CodePoint c = TakeCodePoint(bytes);
    const auto number = static_cast<unsigned>(c);
    if (c == L'\\') {
      text += "\\\\";
    } else if (IsEscapedByte(c) || (c < 0x80 && IsInvisible(c))) {
      absl::StrAppendFormat(&text, "\\x%02x", number & 0xff);
    } else if (IsInvisible(c)) {
      absl::StrAppendFormat(&text, "\\u{%04x}", number);
    } else {
      AppendUtf8(static_cast<char32_t>(c), text);
    }
  }
  return text;
}

}  // namespace loadcombine
