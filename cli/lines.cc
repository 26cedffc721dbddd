#include "cli/lines.h"

#include <absl/strings/strip.h>

#include <cerrno>
#include <iostream>

#include "cli/commands.h"
#include "core/platform/console.h"
#include "core/status.h"
#include "serialize/io/text.h"

namespace loadcombine::cli {
namespace {

using Answer = absl::FunctionRef<absl::StatusOr<std::string>(const TextBatch&)>;

// If the batch fails, bisects it to find the first bad text, and prints the answers before it.
absl::Status AnswerBatch(const TextBatch& batch, Answer answer) {
  const absl::StatusOr<std::string> text = answer(batch);
  if (text.ok()) {
    return std::cout << *text << std::flush ? absl::OkStatus()
                                            : SystemError(errno, "cannot write the result");
  }
  if (batch.texts.size() == 1) {
    constexpr absl::string_view kNumberInBatch = "text 0: ";
    const absl::string_view message = absl::StripPrefix(text.status().message(), kNumberInBatch);
    return WithMessage(text.status(), Cat(batch.LabelOf(0), ": ", message));
  }
  const std::size_t half = batch.texts.size() / 2;
  LC_RETURN_IF_ERROR(AnswerBatch({batch.texts.first(half), batch.noun, batch.first}, answer));
  return AnswerBatch({batch.texts.subspan(half), batch.noun, batch.first + half}, answer);
}

// Appends the available input to `pending`. Returns false at the end of the input.
absl::StatusOr<bool> ReadMore(std::string& pending) {
  constexpr std::size_t kMaxAtOnce = 1 << 20;
  constexpr std::size_t kMaxLineBytes = 1 << 30;
  if (pending.size() > kMaxLineBytes) return OverLimit("a line is longer than 1 GiB");
  const std::size_t before = pending.size();
  pending.resize(before + kMaxAtOnce);
  LC_ASSIGN_OR_RETURN(const std::size_t count, ReadAvailableInput({&pending[before], kMaxAtOnce}));
  pending.resize(before + count);
  return count > 0;
}

}  // namespace

std::string TextBatch::LabelOf(std::size_t i) const { return Cat(noun, " ", first + i); }

absl::Status AnswerEach(const std::vector<std::string>& arguments, Answer answer) {
  std::vector<std::string_view> texts(arguments.begin(), arguments.end());
  if (!texts.empty()) return AnswerBatch({texts, "text", 1}, answer);

  std::string pending;
  std::size_t number = 1;
  bool has_warned = false;
  for (bool is_open = true; is_open;) {
    const std::size_t searched = pending.size();
    LC_ASSIGN_OR_RETURN(is_open, ReadMore(pending));
    if (is_open && pending.find('\n', searched) == pending.npos) continue;

    // Only complete lines are answered, until the input ends.
    const std::size_t whole = is_open ? pending.rfind('\n') + 1 : pending.size();
    std::string_view rest(pending.data(), whole);
    if (number == 1) rest = WithoutByteOrderMark(rest);
    if (number == 1 && rest.find('\0') != rest.npos)
      Warn("standard input has zero bytes; it may be UTF-16, and not UTF-8");

    // As in files, CR ends lines only in an input that has no LF at all.
    const char line_end = number == 1 ? LineEndOf(rest) : '\n';
    for (texts.clear(); !rest.empty();) {
      std::string_view& line = texts.emplace_back(rest.substr(0, rest.find(line_end)));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (!has_warned && line.find('\r') != line.npos) {
        Warn(
            Cat("line ", number + texts.size() - 1,
                " has a CR within it, which is read as part of its text, since LF ends the lines"));
        has_warned = true;
      }
    }

    if (!texts.empty()) LC_RETURN_IF_ERROR(AnswerBatch({texts, "line", number}, answer));
    number += texts.size();
    pending.erase(0, whole);
  }
  return absl::OkStatus();
}

}  // namespace loadcombine::cli
