// One function for each kind of file that a tokenizer comes in.
#pragma once

#include "loadcombine/tokenizer/tokenizer.h"
#include "text/tokenizer/import/config.h"

namespace loadcombine::text {

Definition FromTokenizerJson(const JsonValue& file, const Config& config, const Limits& limits);

// BERT's pipeline over a byte-exact vocabulary.
Definition FromWordPieces(const Vocab& vocab, const Config& config,
                          const TokenizerOptions& options);

// GPT-2's, RoBERTa's or CLIP's.
Definition FromVocabAndMerges(const Vocab& vocab, std::string_view merges, const Config& config,
                              const Limits& limits);

// OpenCLIP's, from bpe_simple_vocab_16e6.txt.
bool IsClipMerges(std::string_view text);
Definition FromClipMerges(std::string_view text, const Limits& limits);

// CLIP's vocabulary under the rules of the hub's tokenizer, or of OpenCLIP's.
enum class ClipRules : std::uint8_t { kHub, kOpenClip };
Definition WithClipRules(Definition clip, ClipRules rules, const Limits& limits);

// With no family, the ids are the library's own and nothing is added to a text.
Definition FromSentencePiece(std::string_view bytes, const Config& config, bool is_llama,
                             const Limits& limits);

void SetLlamaEnds(bool adds_start, bool adds_end, Definition& definition);

// Where Llama's dummy space goes: after every added token, or only at the start of a text.
void SetLegacySpacing(bool is_legacy, Definition& definition);

}  // namespace loadcombine::text
