// A loop over characters mispredicts a branch at every word. So, like simdjson's first stage, these
// classify 64 bytes at a time into bit masks, and find word boundaries by bit arithmetic.
#include <bit>
#include <cstring>

#include "text/characters.h"
#include "text/tokenizer/steps/pre_tokenizers.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace loadcombine::text {
namespace {

using Mask = std::uint64_t;
using Lanes = std::int8_t __attribute__((vector_size(16)));
constexpr std::size_t kBlockSize = 64;

// Packs one bit from each lane, which is 0 or -1.
Mask BitsOf(Lanes lanes) {
#ifdef __SSE2__
  return static_cast<std::uint16_t>(_mm_movemask_epi8(reinterpret_cast<__m128i>(lanes)));
#else
  const auto halves = std::bit_cast<std::array<Mask, 2>>(lanes);
  const auto gather = [](Mask half) {
    return (half & 0x8040201008040201) * 0x0101010101010101 >> 56;
  };
  return gather(halves[0]) | gather(halves[1]) << 8;
#endif
}

// Up to 64 bytes of a text, ending with a whole character.
class Block {
 public:
  Block(std::string_view text, std::size_t begin, std::size_t end) : text_(text), begin_(begin) {
    size_ = std::min(end - begin, kBlockSize);
    while (begin + size_ < end && IsContinuation(text[begin + size_])) --size_;
    all_ = ~Mask{0} >> (kBlockSize - size_);
    if (text.size() - begin >= kBlockSize) {
      std::memcpy(lanes_.data(), &text[begin], kBlockSize);
    } else {
      lanes_ = {};
      std::memcpy(lanes_.data(), &text[begin], size_);
    }
  }

  std::size_t size() const { return size_; }
  Mask all() const { return all_; }
  Mask LastOf(Mask mask) const { return mask >> (size_ - 1) & 1; }

  // Bytes are signed here, so all but ASCII are negative.
  template <typename Test>
  Mask Where(Test test) const {
    Mask mask = 0;
    for (std::size_t i = 0; i < lanes_.size(); ++i) mask |= BitsOf(test(lanes_[i])) << 16 * i;
    return mask & all_;
  }
  Mask Spaces() const {
    return Where([](Lanes b) { return (b == ' ') | ((b >= '\t') & (b <= '\r')); });
  }
  Mask Letters() const {
    return Where([](Lanes b) { return ((b | 0x20) >= 'a') & ((b | 0x20) <= 'z'); });
  }
  Mask Digits() const {
    return Where([](Lanes b) { return (b >= '0') & (b <= '9'); });
  }
  Mask Continuations() const {
    return Where([](Lanes b) { return b < -64; });
  }

  // Calls `visit(properties, bytes)` for each non-ASCII character, with the mask of its bytes.
  template <typename Visit>
  void ForEachNonAscii(const Properties& properties, Visit visit) const {
    for (Mask leads = Where([](Lanes b) { return (b < 0) & (b >= -64); }); leads != 0;
         leads &= leads - 1) {
      const int at = std::countr_zero(leads);
      const Character c = CharacterAt(text_, begin_ + at);
      visit(properties(c.point), ((Mask{1} << c.bytes) - 1) << at);
    }
  }

 private:
  std::array<Lanes, kBlockSize / sizeof(Lanes)> lanes_;
  std::string_view text_;
  std::size_t begin_, size_;
  Mask all_;
};

Mask MaskIf(std::uint32_t condition, Mask mask) { return condition != 0 ? mask : 0; }

// Writes `base` plus the position of each bit to one field of successive spans.
Span* WritePositions(Mask bits, std::uint32_t base, std::uint32_t Span::*field, Span* out) {
  for (; bits != 0; bits &= bits - 1) out++->*field = base + std::countr_zero(bits);
  return out;
}

template <bool kIsolatesPunctuation>
void ScanWords(std::string_view text, Span within, AppendBuffer<Span>& words) {
  const Properties properties;
  Mask was_word = 0, was_mark = 0;
  for (std::uint32_t at = within.begin; at < within.end;) {
    const Block block(text, at, within.end);
    Mask spaces = block.Spaces(), marks = 0;
    if constexpr (kIsolatesPunctuation) {
      marks = block.Where([](Lanes b) { return (b > ' ') & (b <= '~'); }) &
              ~(block.Letters() | block.Digits());
    }
    block.ForEachNonAscii(properties, [&](std::uint32_t bits, Mask bytes) {
      spaces |= MaskIf(bits & kSpace, bytes);
      if constexpr (kIsolatesPunctuation) marks |= MaskIf(bits & kBertPunctuation, bytes);
    });

    // A word ends at white space and on both sides of a mark. The was_ bits carry over blocks.
    const Mask word = block.all() & ~spaces, after_word = (word << 1 | was_word) & block.all();
    const Mask breaks = (marks | marks << 1 | was_mark) & ~block.Continuations();
    Span* const out = words.Reserve(kBlockSize);
    WritePositions(after_word & (spaces | breaks), at, &Span::end, out - was_word);
    words.SetEnd(WritePositions(word & (~after_word | breaks), at, &Span::begin, out));
    was_word = block.LastOf(word);
    was_mark = block.LastOf(marks);
    at += block.size();
  }
  if (was_word != 0) words.back().end = within.end;
}

// The length of the contraction, such as "'s", that `text` starts with, or 0.
std::size_t ContractionBytes(std::string_view text) {
  const std::string_view two = text.substr(1, 2);
  if (two == "re" || two == "ve" || two == "ll") return 3;
  return !two.empty() && std::string_view("stmd").find(two[0]) != two.npos ? 2 : 0;
}

}  // namespace

void ScanWhitespace(std::string_view text, Span within, AppendBuffer<Span>& words) {
  ScanWords<false>(text, within, words);
}

void ScanBert(std::string_view text, Span within, AppendBuffer<Span>& words) {
  ScanWords<true>(text, within, words);
}

// A word starts where the character class changes, or one byte earlier if a space precedes it. The
// last character of a run of white space is split from the rest if anything follows the run.
void ScanGpt2(std::string_view text, Span within, AppendBuffer<Span>& words) {
  const Properties properties;
  const std::size_t first_word = words.size();
  Mask was_space = 0, was_letter = 0, was_number = 0, was_blank = 0, carried_flips = 0;
  for (std::uint32_t at = within.begin; at < within.end;) {
    const Block block(text, at, within.end);
    const std::uint32_t next = at + block.size();
    Mask spaces = block.Spaces(), letters = block.Letters(), numbers = block.Digits();
    block.ForEachNonAscii(properties, [&](std::uint32_t bits, Mask bytes) {
      spaces |= MaskIf(bits & kSpace, bytes);
      letters |= MaskIf(bits & kLetter, bytes);
      numbers |= MaskIf(bits & kNumber, bytes);
    });

    const Mask blanks = block.Where([](Lanes b) { return b == ' '; });
    const Mask changes = (spaces ^ (spaces << 1 | was_space)) |
                         (letters ^ (letters << 1 | was_letter)) |
                         (numbers ^ (numbers << 1 | was_number));
    const bool is_followed =
        next < within.end && (properties(CharacterAt(text, next).point) & kSpace) == 0;
    Mask last_spaces =
        spaces & ((block.all() & ~spaces) >> 1 | Mask{is_followed} << (block.size() - 1));
    const Mask continuations = block.Continuations();
    while ((last_spaces & continuations) != 0)
      last_spaces = (last_spaces & ~continuations) | (last_spaces & continuations) >> 1;
    Mask starts =
        (((changes & ~(blanks << 1 | was_blank)) | last_spaces) ^ carried_flips) & block.all();
    starts |= at == within.begin ? 1 : 0;

    // A contraction moves the start after its apostrophe to its end.
    carried_flips = 0;
    for (Mask quotes = starts & block.Where([](Lanes b) { return b == '\''; }); quotes != 0;
         quotes &= quotes - 1) {
      const std::uint32_t quote = at + std::countr_zero(quotes);
      const std::size_t bytes = ContractionBytes(text.substr(quote, within.end - quote));
      if (bytes == 0) continue;
      const auto flip = [&](std::size_t position) {
        if (position < next) starts ^= Mask{1} << (position - at);
        if (position >= next) carried_flips ^= Mask{1} << (position - next);
      };
      flip(quote + 1);
      const std::size_t end = quote + bytes;
      if (end < within.end && (properties(CharacterAt(text, end).point) & kLetter) != 0) flip(end);
    }

    words.SetEnd(WritePositions(starts, at, &Span::begin, words.Reserve(kBlockSize)));
    was_space = block.LastOf(spaces);
    was_letter = block.LastOf(letters);
    was_number = block.LastOf(numbers);
    was_blank = block.LastOf(blanks);
    at = next;
  }
  for (std::size_t i = first_word + 1; i < words.size(); ++i) words[i - 1].end = words[i].begin;
  words.back().end = within.end;
}

}  // namespace loadcombine::text
