// Rewriting a text while knowing where each byte came from.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>

#include "loadcombine/tokenizer/encoding.h"
#include "text/tokenizer/growing.h"
#include "vocab/utf8.h"

namespace loadcombine::text {

// Valid UTF-8, borrowed.
struct Text {
  std::string_view bytes;
  // For each byte, the character of the caller's text that it stands for. Null if nobody asked.
  const Span* origins = nullptr;

  std::size_t size() const { return bytes.size(); }
  Text Part(std::size_t begin, std::size_t end) const {
    return {{bytes.data() + begin, end - begin}, origins != nullptr ? origins + begin : nullptr};
  }
};

// Makes one text from another, from left to right. What is not cut stays, and a text with no edit
// is never copied.
class Editor {
 public:
  // An edit that makes a text longer is refused.
  void set_ceiling(std::size_t bytes) { ceiling_ = bytes; }
  std::size_t ceiling() const { return ceiling_; }

  void Start(Text from);

  // Leaves out `begin` to `end`, which lie after all earlier cuts. Put adds at the latest cut.
  void Cut(std::size_t begin, std::size_t end) {
    is_edited_ = true;
    if (begin > done_) Keep(begin);
    done_ = end;
  }

  // `origin` is a position in the text that is being edited.
  void Put(std::string_view bytes, std::size_t origin) {
    if (bytes_.size() + bytes.size() > ceiling_) RefuseGrowth();
    char* out = bytes_.Room(bytes.size());
    for (const char byte : bytes) *out++ = byte;
    bytes_.SetEnd(out);
    if (from_.origins != nullptr) CatchUpOrigins(origin);
  }
  void Put(char32_t point, std::size_t origin) {
    if (bytes_.size() >= ceiling_) RefuseGrowth();
    char* out = bytes_.Room(4);
    bytes_.SetEnd(out + WriteUtf8(point, out));
    if (from_.origins != nullptr) CatchUpOrigins(origin);
  }

  // With its own origins.
  void Put(Text text) {
    bytes_.Add(text.bytes.data(), text.size());
    if (text.origins != nullptr) origins_.Add(text.origins, text.size());
  }

  template <typename Replacement>
  void Replace(std::size_t begin, std::size_t end, Replacement replacement) {
    Cut(begin, end);
    Put(replacement, begin);
  }

  // Gives another origin to the character that was put last.
  void MoveLastOrigin(std::size_t origin);

  // Where `at`, which lies after all cuts so far, will be in the result.
  std::uint32_t PositionOf(std::size_t at) const {
    return static_cast<std::uint32_t>(bytes_.size() + (at - done_));
  }

  // Valid until the next Start.
  Text Finish();

  bool Holds(Text text) const;

 private:
  void Keep(std::size_t end) { Put(from_.Part(done_, end)); }
  void CatchUpOrigins(std::size_t origin);
  [[noreturn]] static void RefuseGrowth();

  Text from_;
  std::size_t done_ = 0;
  std::size_t ceiling_ = 0;
  bool is_edited_ = false;
  Growing<char> bytes_;
  Growing<Span> origins_;
};

// Two that take turns, so that any chain of steps can write while it reads.
class Editors {
 public:
  void set_ceiling(std::size_t bytes) {
    for (Editor& editor : editors_) editor.set_ceiling(bytes);
  }

  // Ends the life of every earlier result but `from`.
  Editor& Start(Text from) {
    Editor& editor = editors_[editors_[0].Holds(from) ? 1 : 0];
    editor.Start(from);
    return editor;
  }

 private:
  std::array<Editor, 2> editors_;
};

// Calls `edit(editor, at, character)` for each character, which may cut and put there.
template <typename Edit>
Text EditEach(Text text, Editors& editors, Edit edit) {
  Editor& editor = editors.Start(text);
  for (std::size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text.bytes, at);
    edit(editor, at, c);
    at += c.bytes;
  }
  return editor.Finish();
}

// One step of cleaning or normalising. It may be called from several threads at once.
using Rewrite = std::function<Text(Text, Editors&)>;

inline Text RewriteInTurn(std::span<const Rewrite> steps, Text text, Editors& editors) {
  for (const Rewrite& step : steps) {
    if (text.size() > 0) text = step(text, editors);
  }
  return text;
}

}  // namespace loadcombine::text
