// Runs a definition: clean, cut out added tokens, normalise, split into words, encode each, join.
#pragma once

#include <atomic>

#include "text/tokenizer/definition.h"
#include "text/tokenizer/models/word_model.h"
#include "text/tokenizer/steps/decoders.h"
#include "text/tokenizer/steps/post_processor.h"
#include "text/tokenizer/steps/pre_tokenizers.h"

namespace loadcombine::text {

// Safe from any number of threads.
class Pipeline {
 public:
  explicit Pipeline(Definition definition);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // Without padding.
  Encoding Encode(const TextInput& input, const EncodeOptions& options) const;
  std::string Decode(std::span<const std::int32_t> ids, bool skip_special_tokens) const;
  std::optional<std::string_view> TokenOf(std::int64_t id) const;

  const Definition& definition() const { return definition_; }
  const EncodeOptions& defaults() const { return defaults_; }
  Sides sides() const { return sides_; }
  const SpecialIds& special_ids() const { return special_ids_; }
  std::size_t size() const { return std::max(definition_.lexicon().size(), added_.size()); }

 private:
  struct Workspace;
  class Run;

  Pipeline(Definition& definition, const JsonValue& settings);

  std::unique_ptr<Workspace> TakeWorkspace() const;
  void PutBack(std::unique_ptr<Workspace> workspace) const;

  Definition definition_;
  std::vector<Rewrite> preparation_;
  std::vector<Rewrite> normalizer_;
  AddedTokens added_;
  PreTokenizer pre_tokenizer_;
  std::unique_ptr<WordModel> model_;
  PostProcessor post_processor_;
  Decoder decoder_;
  Sides sides_;
  EncodeOptions defaults_;
  SpecialIds special_ids_;
  // Idle ones. There is no lock, so fork() cannot leave one held.
  mutable std::array<std::atomic<Workspace*>, 256> workspaces_{};
};

}  // namespace loadcombine::text
