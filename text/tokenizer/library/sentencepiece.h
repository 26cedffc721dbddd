// The SentencePiece library. Its header defines an absl::string_view of its own, so it must be
// compiled apart from all that includes Abseil.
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
  using Take = std::function<void(std::uint32_t id, std::uint32_t begin, std::uint32_t end)>;

  Failure Load(std::string_view model);

  // After a Load. Safe from several threads.
  std::size_t size() const;
  Failure Encode(std::string_view text, const Take& take) const;

 private:
  std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace loadcombine::text
