// Feeds texts to a command: its arguments, or else the lines of standard input.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace loadcombine::cli {

struct TextBatch {
  std::span<const std::string_view> texts;
  std::string_view noun;  // "line" or "text".
  std::size_t first;      // The number of texts[0], from 1.

  std::string LabelOf(std::size_t i) const;  // Such as "line 7".
};

// Prints what `answer` gives for each batch. A batch is all the lines that are available, so a
// file is processed by many threads and a person at a terminal gets each answer at once. After a
// failure, the answers for all earlier texts have been printed.
absl::Status AnswerEach(const std::vector<std::string>& arguments,
                        absl::FunctionRef<absl::StatusOr<std::string>(const TextBatch&)> answer);

}  // namespace loadcombine::cli
