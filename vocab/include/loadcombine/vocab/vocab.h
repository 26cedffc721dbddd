// A map from tokens to ids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "loadcombine/core/cxx20.h"
#include "loadcombine/core/extended_tensor.h"

namespace loadcombine {

// How the bytes of a token become its key.
enum class VocabMode : std::uint8_t {
  // Paddle's way: cut at the first NUL, then put in NFD. Empty and invalid tokens are dropped.
  kNfd,
  // No change at all (see ToWide). Most modern vocabularies need this: NFD rewrites two thirds of
  // RoBERTa's tokens.
  kByteExact,
};

// A token that was added but has no entry of its own.
struct DroppedToken {
  enum class Reason : std::uint8_t {
    kEmpty,        // No bytes, or none before the first NUL.
    kInvalidUtf8,  // Before the first NUL.
    kCollision,    // Another token has the same key.
  };
  std::string bytes;
  std::int32_t id = 0;
  Reason reason = Reason::kEmpty;

  bool operator==(const DroppedToken&) const = default;
};

// "empty", "invalid UTF-8" or "collision".
std::string_view NameOf(DroppedToken::Reason reason);

// Keys are wide strings, and iteration follows the order of first insertion. Const calls are
// safe from any number of threads. As a kernel's output, a Vocab is loaded in its own mode.
class Vocab final : public ExtendedTensor {
 public:
  struct Entry {
    std::wstring_view token;  // Valid until this Vocab is assigned to or destroyed.
    std::int32_t id;
  };

  struct Token {
    std::string_view bytes;
    std::int32_t id;
  };

  Vocab();
  explicit Vocab(VocabMode mode);
  Vocab(const Vocab& other);
  Vocab(Vocab&& other) noexcept;
  Vocab& operator=(const Vocab& other);
  Vocab& operator=(Vocab&& other) noexcept;
  ~Vocab() override;

  // Adds a token as a file spells it, or records it in dropped().
  //
  // Of tokens that share a key, one that is spelt exactly as the key replaces one that normalising
  // changed; otherwise the first stays. (Paddle leaves this to hash order.)
  void Add(std::string_view bytes, std::int32_t id);
  // The same for each in turn, and about twice as fast for a large vocabulary.
  void Add(std::span<const Token> tokens);

  void Reserve(std::size_t tokens);

  // Looks a key up as it is.
  std::optional<std::int32_t> Find(std::wstring_view key) const;
  // Turns `bytes` into a key as Add does, and looks that up.
  std::optional<std::int32_t> Find(std::string_view bytes) const;

  VocabMode mode() const { return mode_; }
  std::span<const Entry> entries() const;
  std::span<const DroppedToken> dropped() const;

  std::size_t size() const { return entries().size(); }
  bool empty() const { return entries().empty(); }
  auto begin() const { return entries().begin(); }
  auto end() const { return entries().end(); }

  // The same keys with the same ids, in any order.
  bool operator==(const Vocab& other) const;

 private:
  struct Table;
  Table& table();

  VocabMode mode_ = VocabMode::kNfd;
  std::unique_ptr<Table> table_;  // Null until something is added.
};

}  // namespace loadcombine
