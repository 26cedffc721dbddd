// Patterns are written as in a tokenizer.json: \z stands for tiktoken's $, and possessive intervals
// such as {1,3}+ are plain ones, which changes no match here.
#include "text/tokenizer/import/tiktoken_encodings.h"

#include <initializer_list>
#include <utility>

#include "core/status.h"

namespace loadcombine::text {
namespace {

constexpr std::string_view kR50kPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view kCl100kPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s++\z|\s*[\r\n]|\s+(?!\S)|\s)";

constexpr std::string_view kO200kPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kKimiPattern =
    R"([\p{Han}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Builds a list of tokens that are spelt <|NAME|>.
class SpecialTokenList {
 public:
  SpecialTokenList& Named(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) tokens_.push_back(Cat("<|", name, "|>"));
    return *this;
  }
  // Adds `stem` followed by each number in [begin, end).
  SpecialTokenList& Numbered(std::string_view stem, std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) tokens_.push_back(Cat("<|", stem, i, "|>"));
    return *this;
  }
  SpecialTokenList& Gap(std::size_t ids) {
    tokens_.resize(tokens_.size() + ids);
    return *this;
  }
  std::vector<std::string> Take() { return std::move(tokens_); }

 private:
  std::vector<std::string> tokens_;
};

std::vector<std::string> QwenSpecialTokens(std::int32_t /*first*/) {
  return SpecialTokenList()
      .Named({"endoftext", "im_start", "im_end"})
      .Numbered("extra_", 0, 205)
      .Take();
}

// Kimi's config gives the real names of the tokens that are in use.
std::vector<std::string> KimiSpecialTokens(std::int32_t first) {
  return SpecialTokenList().Numbered("reserved_token_", first, std::int64_t{first} + 256).Take();
}

std::vector<std::string> Llama3SpecialTokens(std::int32_t /*first*/) {
  constexpr std::string_view kReserved = "reserved_special_token_";
  return SpecialTokenList()
      .Named({"begin_of_text", "end_of_text"})
      .Numbered(kReserved, 0, 2)
      .Named({"finetune_right_pad_id", "step_id", "start_header_id", "end_header_id", "eom_id",
              "eot_id", "python_tag", "image"})
      .Numbered(kReserved, 2, 246)
      .Take();
}

std::vector<std::string> Llama4SpecialTokens(std::int32_t /*first*/) {
  constexpr std::string_view kText = "text_post_train_reserved_special_token_";
  constexpr std::string_view kVision = "vision_reserved_special_token_";
  return SpecialTokenList()
      .Named({"begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix",
              "header_start", "header_end", "eom", "eot", "step"})
      .Numbered(kText, 0, 6)
      .Named({"python_start", "python_end", "finetune_right_pad"})
      .Numbered(kText, 8, 69)
      .Named({"image_start", "image_end"})
      .Numbered(kVision, 0, 2)
      .Named({"tile_x_separator", "tile_y_separator"})
      .Numbered(kVision, 2, 6)
      .Named({"image"})
      .Numbered(kVision, 6, 7)
      .Named({"patch"})
      .Numbered(kVision, 7, 1048)
      .Numbered("reasoning_reserved_special_token_", 0, 8)
      .Named({"reasoning_thinking_start", "reasoning_thinking_end"})
      .Numbered("reserved_special_token_", 0, 904)
      .Take();
}

std::vector<std::string> R50kSpecialTokens(std::int32_t /*first*/) {
  return SpecialTokenList().Named({"endoftext"}).Take();
}

std::vector<std::string> Cl100kSpecialTokens(std::int32_t /*first*/) {
  return SpecialTokenList()
      .Gap(1)
      .Named({"endoftext", "fim_prefix", "fim_middle", "fim_suffix"})
      .Gap(15)
      .Named({"endofprompt"})
      .Take();
}

std::vector<std::string> O200kSpecialTokens(std::int32_t /*first*/) {
  return SpecialTokenList().Gap(1).Named({"endoftext"}).Gap(18).Named({"endofprompt"}).Take();
}

constexpr TiktokenEncoding kTiktokenEncodings[] = {
    {.name = "qwen",
     .ranks = kQwenRanks,
     .pattern = kQwenPattern,
     .special_tokens = QwenSpecialTokens,
     .pad_token = "<|endoftext|>",
     .tokenizer_class = "QWenTokenizer",
     .model_type = "qwen",
     .is_nfc = true},
    {.name = "kimi",
     .ranks = 163584,
     .pattern = kKimiPattern,
     .special_tokens = KimiSpecialTokens,
     .tokenizer_class = "TikTokenTokenizer",
     .model_type = "kimi*"},
    {.name = "llama3",
     .ranks = 128000,
     .pattern = kLlama3Pattern,
     .special_tokens = Llama3SpecialTokens,
     .pad_token = "<|finetune_right_pad_id|>",
     .model_type = "llama"},
    {.name = "llama4",
     .ranks = 200000,
     .pattern = kO200kPattern,
     .special_tokens = Llama4SpecialTokens,
     .pad_token = "<|finetune_right_pad|>",
     .model_type = "llama4*"},
    {"r50k_base", 50256, kR50kPattern, R50kSpecialTokens},
    {"cl100k_base", 100256, kCl100kPattern, Cl100kSpecialTokens},
    {"o200k_base", 199998, kO200kPattern, O200kSpecialTokens},
};

}  // namespace

std::span<const TiktokenEncoding> TiktokenEncodings() { return kTiktokenEncodings; }

std::string TiktokenEncodingNames(std::string_view separator) {
  std::string names;
  for (const TiktokenEncoding& each : TiktokenEncodings())
    names += Cat(names.empty() ? "" : separator, each.name);
  return names;
}

}  // namespace loadcombine::text
