// Edits a text while tracking where each byte came from, like NormalizedString in `tokenizers`.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>

#include "loadcombine/tokenizer/encoding.h"
#include "text/tokenizer/append_buffer.h"
#include "vocab/utf8.h"

namespace loadcombine::text {

// Valid UTF-8, borrowed.
struct Text {
  std::string_view bytes;
  // For each byte, its character's span in the caller's text. Null unless offsets are needed.
  const Span* origins = nullptr;

  std::size_t size() const { return bytes.size(); }
  Text Part(std::size_t begin, std::size_t end) const {
    return {{bytes.data() + begin, end - begin}, origins != nullptr ? origins + begin : nullptr};
  }
};

// Builds a new text left to right. What is not cut is kept, and an unedited text is not copied.
class Editor {
 public:
  // An edit that would make the result longer than this throws.
  void set_max_bytes(std::size_t bytes) { max_bytes_ = bytes; }
  std::size_t max_bytes() const { return max_bytes_; }

  void Start(Text from);

  // Removes [begin, end), which must follow all earlier cuts. Put inserts at the latest cut.
  void Cut(std::size_t begin, std::size_t end) {
    is_edited_ = true;
    if (begin > done_) Keep(begin);
    done_ = end;
  }

  // `origin` is a position in the text that is being edited.
  void Put(std::string_view bytes, std::size_t origin) {
    if (bytes_.size() + bytes.size() > max_bytes_) ThrowTooLong();
    char* out = bytes_.Reserve(bytes.size());
    for (const char byte : bytes) *out++ = byte;
    bytes_.SetEnd(out);
    if (from_.origins != nullptr) FillOrigins(origin);
  }
  void Put(char32_t point, std::size_t origin) {
    if (bytes_.size() >= max_bytes_) ThrowTooLong();
    char* out = bytes_.Reserve(4);
    bytes_.SetEnd(out + WriteUtf8(point, out));
    if (from_.origins != nullptr) FillOrigins(origin);
  }

  // Keeps the origins of `text`.
  void Put(Text text) {
    bytes_.Add(text.bytes.data(), text.size());
    if (text.origins != nullptr) origins_.Add(text.origins, text.size());
  }

  template <typename Replacement>
  void Replace(std::size_t begin, std::size_t end, Replacement replacement) {
    Cut(begin, end);
    Put(replacement, begin);
  }

  // Changes the origin of the last character that was put.
  void MoveLastOrigin(std::size_t origin);

  // Where `at`, which lies after all cuts so far, will be in the result.
  std::uint32_t PositionOf(std::size_t at) const {
    return static_cast<std::uint32_t>(bytes_.size() + (at - done_));
  }

  // Valid until the next Start.
  Text Finish();

  bool Owns(Text text) const;

 private:
  void Keep(std::size_t end) { Put(from_.Part(done_, end)); }
  void FillOrigins(std::size_t origin);
  [[noreturn]] static void ThrowTooLong();

  Text from_;
  std::size_t done_ = 0;
  std::size_t max_bytes_ = 0;
  bool is_edited_ = false;
  AppendBuffer<char> bytes_;
  AppendBuffer<Span> origins_;
};

// Double buffering, so that each step of a chain can write while it reads the previous result.
class Editors {
 public:
  void set_max_bytes(std::size_t bytes) {
    for (Editor& editor : editors_) editor.set_max_bytes(bytes);
  }

  // Invalidates every earlier result except `from`.
  Editor& Start(Text from) {
    Editor& editor = editors_[editors_[0].Owns(from) ? 1 : 0];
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
using TextStep = std::function<Text(Text, Editors&)>;

inline Text RunSteps(std::span<const TextStep> steps, Text text, Editors& editors) {
  for (const TextStep& step : steps) {
    if (text.size() > 0) text = step(text, editors);
  }
  return text;
}

}  // namespace loadcombine::text
