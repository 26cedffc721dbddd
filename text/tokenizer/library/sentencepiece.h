// Wraps the SentencePiece library. Its header defines its own absl::string_view, so it must be
// compiled separately from everything that includes Abseil.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace loadcombine::text {

class SentencePieceLibrary {
 public:
  using Failure = std::optional<std::string>;
  using PieceCallback =
      std::function<void(std::uint32_t id, std::uint32_t begin, std::uint32_t end)>;

  Failure Load(std::string_view model);

  // These require a successful Load, and are thread-safe.
  std::size_t size() const;
  Failure Encode(std::string_view text, const PieceCallback& on_piece) const;

 private:
  std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace loadcombine::text
