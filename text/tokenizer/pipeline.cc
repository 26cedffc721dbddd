#include "text/tokenizer/pipeline.h"

#include "text/characters.h"
#include "text/text_input.h"
#include "text/tokenizer/steps/byte_level.h"
#include "text/tokenizer/steps/normalizers.h"
#include "text/tokenizer/steps/post_processor.h"
#include "text/tokenizer/word_cache.h"

namespace loadcombine::text {
namespace {

// After a longer text, the workspace's buffers are freed.
constexpr std::size_t kMaxRetainedTextBytes = 256 << 10;

std::unique_ptr<WordModel> MakeModel(const ModelParts& parts) {
  constexpr std::array kFactories = {MakeWordPiece, MakeBpe, MakeUnigram, MakeWordLevel,
                                     MakeSentencePiece};
  return kFactories.at(parts.description["type"].IndexIn(
      {"WordPiece", "BPE", "Unigram", "WordLevel", "SentencePiece"}))(parts);
}

std::vector<TextStep> PreparationSteps(const JsonValue& settings, const Bundle& records) {
  const std::optional<Cleaning> cleaning = CleaningFromName(settings["cleaning"].String("none"));
  if (!cleaning) settings["cleaning"].RejectUnsupported("is not a cleaning mode");
  std::vector<TextStep> steps = CleaningSteps(*cleaning);
  if (settings["pinyin"].Bool(false)) steps.push_back(PinyinStep(records));
  return steps;
}

EncodeOptions ParseDefaults(const JsonValue& truncation, const JsonValue& padding, Sides sides) {
  EncodeOptions options;
  if (!truncation.is_null()) {
    // "overflow" is our extension.
    options.truncation = Truncation{
        static_cast<std::size_t>(truncation["max_length"].Count()),
        truncation["strategy"].As<Truncation::From>({"LongestFirst", "OnlyFirst", "OnlySecond"}),
        sides.truncation, truncation["overflow"].As<Truncation::Overflow>({"Cut", "Keep", "Fail"})};
  }
  if (!padding.is_null()) {
    Padding& to = options.padding.emplace();
    if (padding["strategy"].is_object()) to.length = padding["strategy"]["Fixed"].Count();
    to.multiple_of = padding["pad_to_multiple_of"].Count(1);
    to.side = sides.padding;
    if (!padding["pad_id"].is_null()) to.id = padding["pad_id"].Count();
    to.type_id = padding["pad_type_id"].Count(0);
    CheckPadding(to);
  }
  return options;
}

SpecialIds SpecialIdsOf(const Definition& definition, const JsonValue& settings) {
  const auto id_of = [&](const char* role) {
    const auto token = definition.roles().find(role);
    return token == definition.roles().end() ? std::nullopt : definition.IdOf(token->second);
  };
  return {id_of("start"), id_of("end"), id_of("pad"), id_of("unknown"),
          definition.IdOf(Cat(",", settings["model"]["end_of_word_suffix"].String("")))};
}

// Maps each byte to the character that contains it.
const Span* IdentityOrigins(std::string_view text, AppendBuffer<Span>& origins) {
  Span* const all = origins.Reserve(text.size());
  for (std::uint32_t at = 0, end = 0; at < text.size(); at = end) {
    end += CharacterAt(text, at).bytes;
    std::fill(all + at, all + end, Span{at, end});
  }
  return all;
}

// An empty piece, such as SentencePiece's dummy prefix, maps to the start of the next character.
Span OriginOf(Text text, std::size_t begin, std::size_t end) {
  if (text.origins == nullptr) return {0, 0};
  if (begin < end) return {text.origins[begin].begin, text.origins[end - 1].end};
  const std::uint32_t at =
      begin < text.size() ? text.origins[begin].begin : text.origins[text.size() - 1].end;
  return {at, at};
}

void CountSpaces(std::string_view token, Tokens::Alignment& alignment) {
  const Properties properties;
  bool is_leading = true;
  for (std::size_t at = 0; at < token.size();) {
    const Character c = CharacterAt(token, at);
    const bool is_space = c.point == CharacterForByte(' ') || (properties(c.point) & kSpace) != 0;
    is_leading = is_leading && is_space;
    alignment.leading_spaces += is_leading ? 1 : 0;
    alignment.trailing_spaces = is_space ? alignment.trailing_spaces + 1 : 0;
    at += c.bytes;
  }
}

}  // namespace

struct Buffers {
  AppendBuffer<Span> origins;
  Editors preparing, normalizing;
  Words words;
  AppendBuffer<Span> parts;
  Pieces pieces;
  std::array<Tokens, 2> tokens;
};

struct Pipeline::Workspace {
  WordCache cache;
  Buffers buffers;
};

// Takes one text through every stage before post-processing.
class Pipeline::Session {
 public:
  Session(const Pipeline& pipeline, const EncodeOptions& options, Workspace& workspace,
          Tokens& tokens)
      : pipeline_(pipeline),
        cache_(workspace.cache),
        buffers_(workspace.buffers),
        tokens_(tokens),
        has_offsets_(options.offsets != OffsetUnit::kNone),
        with_special_(options.match_special_tokens) {}

  void Encode(std::string_view input) {
    CheckText(input);
    tokens_.text = input;
    tokens_.ids.Clear();
    tokens_.alignments.Clear();
    for (Editors* editors : {&buffers_.preparing, &buffers_.normalizing, &buffers_.words.editors})
      editors->set_max_bytes(std::min(64 * input.size() + 4096, 2 * kMaxTextBytes));
    const bool needs_origins = has_offsets_ || pipeline_.pre_tokenizer_.needs_origins();
    Text text{input, needs_origins ? IdentityOrigins(input, buffers_.origins) : nullptr};
    text = RunSteps(pipeline_.preparation_, text, buffers_.preparing);
    if (needs_origins && text.size() > 0) buffers_.words.first_origin = text.origins[0].begin;
    SplitAtAddedTokens(pipeline_.added_.in_raw_text(), text, &Session::EncodeRaw);
  }

 private:
  void SplitAtAddedTokens(const TokenFinder& finder, Text text,
                          void (Session::*encode_segment)(Text)) {
    finder.Split(text, with_special_, [&](const AddedToken* token, Text part) {
      if (token == nullptr) return (this->*encode_segment)(part);
      tokens_.ids.Add(token->id);
      if (has_offsets_) AddOffset(OriginOf(part, 0, part.size()), part.bytes);
      ++word_;
    });
  }

  void EncodeRaw(Text text) {
    if (word_ > 0) buffers_.words.first_origin = UINT32_MAX;  // An added token came first.
    text = RunSteps(pipeline_.normalizer_, text, buffers_.normalizing);
    SplitAtAddedTokens(pipeline_.added_.in_normalized_text(), text, &Session::EncodeNormalized);
  }

  void EncodeNormalized(Text text) {
    Words& words = buffers_.words;
    pipeline_.pre_tokenizer_.Split(text, words);

    // The cache holds only ids, so it cannot serve a call that wants offsets.
    if (!has_offsets_) {
      const auto encode = [this](auto missed) -> const Pieces& { return EncodeWords(missed); };
      std::span<const Span> spans = words.spans.span();
      if (pipeline_.added_.whole_words().empty())
        spans = pipeline_.model_->SplitForCaching(words.text.bytes, spans, buffers_.parts);
      return cache_.Encode(words.text.bytes, spans, encode, tokens_.ids);
    }

    const bool trims = pipeline_.post_processor_.trims_offsets();
    for (const Span span : words.spans.span()) {
      const Text word = words.text.Part(span.begin, span.end);
      for (const auto [id, begin, end] : EncodeWords({&word.bytes, 1}).items.span()) {
        tokens_.ids.Add(id);
        AddOffset(OriginOf(word, begin, end), trims ? pipeline_.TokenOf(id).value_or("") : "");
      }
      ++word_;
    }
  }

  const Pieces& EncodeWords(std::span<const std::string_view> words) {
    Pieces& pieces = buffers_.pieces;
    pipeline_.model_->Encode(words, pieces);
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (const AddedToken* token = pipeline_.added_.whole_words().FindWhole(words[i]))
        pieces.ReplaceWord(i, {token->id, 0, static_cast<std::uint32_t>(words[i].size())});
    }
    return pieces;
  }

  void AddOffset(Span origin, std::string_view token) {
    tokens_.alignments.Add({origin, word_, 0, 0});
    CountSpaces(token, tokens_.alignments.back());
  }

  const Pipeline& pipeline_;
  WordCache& cache_;
  Buffers& buffers_;
  Tokens& tokens_;
  bool has_offsets_, with_special_;
  std::int32_t word_ = 0;
};

Pipeline::Pipeline(Definition definition) : Pipeline(definition, definition.Settings()) {}

Pipeline::Pipeline(Definition& definition, const JsonValue& settings)
    : definition_(std::move(definition)),
      preparation_(PreparationSteps(settings, definition_.records())),
      normalizer_(ParseNormalizer(settings["normalizer"])),
      added_(definition_.added_tokens(), normalizer_),
      pre_tokenizer_(settings["pre_tokenizer"], settings["model"]["type"].String() == "BPE"),
      model_(MakeModel({settings["model"], definition_.lexicon(), definition_.records(),
                        pre_tokenizer_.outputs_bytes()})),
      post_processor_(settings["post_processor"]),
      decoder_(settings["decoder"]),
      sides_{settings["truncation_side"].As<Side>({"Right", "Left"}),
             settings["padding_side"].As<Side>({"Right", "Left"})},
      defaults_(ParseDefaults(settings["truncation"], settings["padding"], sides_)),
      special_ids_(SpecialIdsOf(definition_, settings)) {
  if (std::cmp_greater_equal(post_processor_.highest_id(), size()))
    settings["post_processor"].Reject("adds an id that is not in the vocabulary");
}

Pipeline::~Pipeline() {
  for (std::atomic<Workspace*>& idle : workspaces_) delete idle.load();
}

std::unique_ptr<Pipeline::Workspace> Pipeline::AcquireWorkspace() const {
  for (std::atomic<Workspace*>& idle : workspaces_) {
    if (idle.load(std::memory_order_relaxed) == nullptr) continue;
    if (Workspace* taken = idle.exchange(nullptr)) return std::unique_ptr<Workspace>(taken);
  }
  return std::make_unique<Workspace>();
}

void Pipeline::ReleaseWorkspace(std::unique_ptr<Workspace> workspace) const {
  for (std::size_t i = 0; workspace != nullptr && i < workspaces_.size(); ++i) {
    Workspace* none = nullptr;
    if (workspaces_[i].compare_exchange_strong(none, workspace.get())) (void)workspace.release();
  }
}

Encoding Pipeline::Encode(const TextInput& input, const EncodeOptions& options) const {
  std::unique_ptr<Workspace> workspace = AcquireWorkspace();
  const std::span tokens(workspace->buffers.tokens.data(), input.pair ? 2 : 1);
  Session(*this, options, *workspace, tokens[0]).Encode(input.text);
  if (input.pair)
    WithContext("its pair",
                [&] { Session(*this, options, *workspace, tokens[1]).Encode(*input.pair); });
  Encoding encoding = post_processor_.Join(tokens, options);

  if (input.text.size() + input.pair.value_or("").size() > kMaxRetainedTextBytes)
    workspace->buffers = {};
  ReleaseWorkspace(std::move(workspace));
  return encoding;
}

std::optional<std::string_view> Pipeline::TokenOf(std::int64_t id) const {
  if (const AddedToken* added = added_.Find(id)) return added->content;
  const std::optional<std::string_view> token = definition_.lexicon().TokenOf(id);
  return token && !FindInvalidUtf8(*token) ? token : std::nullopt;
}

std::string Pipeline::Decode(std::span<const std::int32_t> ids, bool skip_special_tokens) const {
  std::vector<std::string> tokens;
  for (const std::int32_t& id : ids) {
    if (const AddedToken* added = added_.Find(id)) {
      if (!added->special || !skip_special_tokens) tokens.emplace_back(added_.TextOf(*added));
    } else if (const std::optional<std::string_view> token = TokenOf(id)) {
      tokens.emplace_back(*token);
    } else {
      Throw(absl::OutOfRangeError(
          Cat("no token has the id ", id, ", which is at position ", &id - ids.data())));
    }
  }
  return decoder_.Decode(std::move(tokens));
}

}  // namespace loadcombine::text
