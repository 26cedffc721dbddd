// Turns text into a model's ids, and back: docs/guides/tokenizers.md.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loadcombine/convert/convert.h"
#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/byte_source.h"
#include "loadcombine/serialize/model.h"
#include "loadcombine/tokenizer/encoding.h"

namespace loadcombine {

namespace text {
class Pipeline;
struct TokenizerAccess;
}  // namespace text

// Cleaning runs before all else. Every mode but kNone repairs the text and decodes HTML entities.
enum class Cleaning : std::uint8_t { kNone, kWhitespace, kLower, kCanonicalize };

// From "none", "whitespace", "lower" or "canonicalize".
std::optional<Cleaning> CleaningFromName(std::string_view name);

struct TokenizerOptions {
  // These override the source's settings.
  std::optional<Cleaning> cleaning;
  std::optional<bool> lowercase;  // For a bare WordPiece vocabulary.
  // The key of the vocabulary record to use, in a model that has several.
  std::optional<std::string> vocabulary;
  Limits limits;
  // For a tiktoken file, whose pattern and special tokens to use: "qwen", "kimi", "llama3",
  // "llama4", "r50k_base", "cl100k_base" or "o200k_base".
  std::optional<std::string> tiktoken;
};

// What the registry builds. All calls must be safe from any number of threads.
class TextEncoder {
 public:
  virtual ~TextEncoder() = default;

  // One row for each text, by this encoder's own settings.
  virtual absl::StatusOr<TokenMatrix> operator()(std::span<const std::string_view> texts) const = 0;

  // One more than the highest id, added tokens included.
  virtual std::size_t size() const = 0;
  virtual SpecialIds special_ids() const = 0;
};

// Immutable, cheap to copy, and thread-safe. It holds no file open. Each concurrent caller gets a
// word cache of up to 6 MiB. The caches, and the references and views that methods return, live
// until the last copy is destroyed.
class Tokenizer : public TextEncoder {
 public:
  // A tokenizer.json, vocab.txt, vocab.json, merges, SentencePiece or tiktoken file, a folder with
  // one, a name in the Hugging Face cache, a combined file, or the registry's YAML settings.
  // InvalidArgument for a description that is malformed or not supported, and for an option that
  // does not apply to it. Unavailable if a file is missing or will not open.
  static absl::StatusOr<Tokenizer> Load(const std::filesystem::path& source,
                                        const TokenizerOptions& options = {});
  // Any of those files that is complete without the files beside it.
  static absl::StatusOr<Tokenizer> Load(const std::shared_ptr<ByteSource>& source,
                                        const TokenizerOptions& options = {});
  // The tokenizer that is stored in a model, or else BERT's over its vocabulary record.
  static absl::StatusOr<Tokenizer> Load(const Model& model, const TokenizerOptions& options = {});

  // The options for calls that take none: the source's own truncation and padding.
  const EncodeOptions& defaults() const;
  // The source's sides, for building your own options. EncodeMatrix pads on this side by default.
  Sides sides() const;

  // InvalidArgument, with the offset, for a text that is not UTF-8 or is longer than 1 GiB.
  // InvalidArgument also if the truncation cannot be met, or is set to fail.
  absl::StatusOr<Encoding> Encode(std::string_view text) const {
    return Encode({text}, defaults());
  }
  absl::StatusOr<Encoding> Encode(const TextInput& input, const EncodeOptions& options) const;

  // An error gives the number of the first input that failed, from 0.
  absl::StatusOr<std::vector<Encoding>> EncodeBatch(std::span<const TextInput> inputs,
                                                    const EncodeOptions& options) const;
  // Fails like EncodeBatch, and with ResourceExhausted if the matrix would not fit in memory.
  absl::StatusOr<TokenMatrix> EncodeMatrix(std::span<const TextInput> inputs,
                                           const EncodeOptions& options) const;
  absl::StatusOr<TokenMatrix> operator()(std::span<const std::string_view> texts) const override;

  // The result is UTF-8: invalid bytes become U+FFFD. OutOfRange for an id with no token.
  absl::StatusOr<std::string> Decode(std::span<const std::int32_t> ids,
                                     bool skip_special_tokens = true) const;

  std::size_t size() const override;
  SpecialIds special_ids() const override;
  std::optional<std::int32_t> IdOf(std::string_view token) const;
  std::optional<std::string_view> TokenOf(std::int64_t id) const;

  // Warnings from loading, for the user. Safe to print.
  const std::vector<std::string>& warnings() const;

  // The whole tokenizer as records, for ConvertOptions::attachments or SaveAttachment.
  absl::StatusOr<Attachment> Pack() const;

 private:
  friend struct text::TokenizerAccess;

  explicit Tokenizer(std::shared_ptr<const text::Pipeline> pipeline);

  std::shared_ptr<const text::Pipeline> pipeline_;
};

}  // namespace loadcombine
