#include "text/tokenizer/steps/editor.h"

#include "text/errors.h"

namespace loadcombine::text {

void Editor::Start(Text from) {
  from_ = from;
  done_ = 0;
  is_edited_ = false;
  bytes_.Clear();
  origins_.Clear();
}

void Editor::FillOrigins(std::size_t origin) {
  const std::size_t count = bytes_.size() - origins_.size();
  origins_.SetEnd(std::fill_n(origins_.Reserve(count), count, from_.origins[origin]));
}

void Editor::MoveLastOrigin(std::size_t origin) {
  if (from_.origins == nullptr) return;
  const Character last = CharacterBefore({bytes_.data(), bytes_.size()}, bytes_.size());
  std::fill_n(&origins_[origins_.size() - last.bytes], last.bytes, from_.origins[origin]);
}

Text Editor::Finish() {
  if (!is_edited_) return from_;
  Keep(from_.size());
  if (bytes_.size() > max_bytes_) ThrowTooLong();
  return {{bytes_.data(), bytes_.size()}, from_.origins != nullptr ? origins_.data() : nullptr};
}

bool Editor::Owns(Text text) const {
  const std::less_equal<const char*> is_at_most;
  return is_at_most(bytes_.data(), text.bytes.data()) &&
         is_at_most(text.bytes.data(), bytes_.data() + bytes_.size());
}

void Editor::ThrowTooLong() {
  ThrowOverLimit(
      "the tokenizer's rules make the text more than 64 times as long, or longer than 2 GiB");
}

}  // namespace loadcombine::text
