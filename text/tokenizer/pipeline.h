// Runs a definition: clean, extract added tokens, normalise, pre-tokenise, model, post-process.
#pragma once

#include <atomic>

#include "text/tokenizer/definition.h"
#include "text/tokenizer/models/word_model.h"
#include "text/tokenizer/steps/decoders.h"
#include "text/tokenizer/steps/post_processor.h"
#include "text/tokenizer/steps/pre_tokenizers.h"

namespace loadcombine::text {

// Thread-safe.
class Pipeline {
 public:
  explicit Pipeline(Definition definition);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // Does not pad.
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
  class Session;

  Pipeline(Definition& definition, const JsonValue& settings);

  std::unique_ptr<Workspace> AcquireWorkspace() const;
  void ReleaseWorkspace(std::unique_ptr<Workspace> workspace) const;

  Definition definition_;
  std::vector<TextStep> preparation_;
  std::vector<TextStep> normalizer_;
  AddedTokens added_;
  PreTokenizer pre_tokenizer_;
  std::unique_ptr<WordModel> model_;
  PostProcessor post_processor_;
  Decoder decoder_;
  Sides sides_;
  EncodeOptions defaults_;
  SpecialIds special_ids_;
  // A pool of idle workspaces. It is lock-free, so fork() cannot leave a lock held.
  mutable std::array<std::atomic<Workspace*>, 256> workspaces_{};
};

}  // namespace loadcombine::text
