// Prepares lyrics and prompts for a Llama SentencePiece model: docs/reference/tokenizers.md.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadcombine/core/limits.h"
#include "loadcombine/tokenizer/encoding.h"
#include "loadcombine/tokenizer/tokenizer.h"

namespace loadcombine {

// An unset option takes the stored conditioner's value, or else the default that is given here.
struct ConditionerOptions {
  // Never split. New ones are numbered from the model's size, in this order.
  std::vector<std::string> added_tokens;
  std::optional<std::vector<std::string>> type_tokens;
  // The folder with pypinyin's pinyin_dict.json and phrases_dict.json. Without it a text with Han
  // characters is an error, unless `keep_han` passes them on as they are.
  std::optional<std::filesystem::path> pinyin;
  bool keep_han = false;
  // True puts a dummy space after every added token, and false only at the start. By default as in
  // the model's tokenizer_config.json, or else true.
  std::optional<bool> legacy;
  std::optional<std::size_t> max_len;            // 3000.
  std::optional<Truncation::Overflow> overflow;  // kKeep.
  Limits limits;
};

// A tokenizer that starts each text with <s>, and pads with </s> on the right. Like Tokenizer, it
// is immutable and thread-safe.
class Conditioner final : public Tokenizer {
 public:
  // A SentencePiece model, a folder or hub name with one, or a stored conditioner.
  // InvalidArgument for any other tokenizer.
  static absl::StatusOr<Conditioner> Load(const std::filesystem::path& source,
                                          const ConditionerOptions& options = {});

  // The ids of the type tokens that are in the vocabulary, in order. warnings() names the others.
  const std::vector<std::int32_t>& type_token_ids() const { return type_token_ids_; }
  // The pad id, and then those of the added tokens that look like "[verse]".
  const std::vector<std::int32_t>& structure_ids() const { return structure_ids_; }

  // True if a text with Han characters would be an error.
  bool lacks_pinyin_tables() const { return lacks_pinyin_tables_; }

 private:
  explicit Conditioner(Tokenizer compiled);

  std::vector<std::int32_t> type_token_ids_;
  std::vector<std::int32_t> structure_ids_;
  bool lacks_pinyin_tables_ = false;
};

// From "warn", which keeps the row, "truncate" or "fail".
std::optional<Truncation::Overflow> OverflowFromName(std::string_view name);

// A YAML list of strings. An unquoted "- [verse]" is that token, brackets and all.
// InvalidArgument, with the line, for an item that YAML does not read as text.
absl::StatusOr<std::vector<std::string>> ReadTokenList(const std::filesystem::path& path,
                                                       const Limits& limits = {});

}  // namespace loadcombine
