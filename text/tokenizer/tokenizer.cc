// Tokenizer's public methods: loading, and batching around Pipeline.
#include "loadcombine/tokenizer/tokenizer.h"

#include "text/text_input.h"
#include "text/tokenizer/import/sources.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/steps/normalizers.h"
#include "text/tokenizer/steps/post_processor.h"

namespace loadcombine {
namespace {

template <typename Source>
absl::StatusOr<Tokenizer> LoadTokenizer(const Source& source, const TokenizerOptions& options) {
  return WithoutExceptions([&] {
    text::Imported imported = text::Import(source, {options});
    if (options.cleaning) imported.definition.Set("cleaning", text::NameOf(*options.cleaning));
    return text::TokenizerAccess::Compile(std::move(imported));
  });
}

// Starting a thread costs about as much as encoding 8 KiB.
constexpr TaskSizes kEncodingSizes = {.task_bytes = 8 << 10, .thread_bytes = 32 << 10};

std::vector<Encoding> EncodeEach(const text::Pipeline& pipeline, std::span<const TextInput> inputs,
                                 const EncodeOptions& options) {
  std::vector<Encoding> encodings(inputs.size());
  const auto bytes_of = [&](std::size_t i) {
    return inputs[i].text.size() + inputs[i].pair.value_or("").size();
  };
  ForEachChunk(inputs.size(), bytes_of, kEncodingSizes, options.threads, [&](auto i, auto end) {
    for (; i < end; ++i)
      WithTextIndex(i, [&] { encodings[i] = pipeline.Encode(inputs[i], options); });
  });
  return encodings;
}

}  // namespace

Tokenizer text::TokenizerAccess::Compile(Imported imported) {
  return WithContext(imported.name, [&] {
    return Tokenizer(std::make_shared<const Pipeline>(std::move(imported.definition)));
  });
}

const text::Definition& text::TokenizerAccess::DefinitionOf(const Tokenizer& tokenizer) {
  return tokenizer.pipeline_->definition();
}

Tokenizer::Tokenizer(std::shared_ptr<const text::Pipeline> pipeline)
    : pipeline_(std::move(pipeline)) {}

absl::StatusOr<Tokenizer> Tokenizer::Load(const std::filesystem::path& source,
                                          const TokenizerOptions& options) {
  return LoadTokenizer(source, options);
}

absl::StatusOr<Tokenizer> Tokenizer::Load(const std::shared_ptr<ByteSource>& source,
                                          const TokenizerOptions& options) {
  return LoadTokenizer(source, options);
}

absl::StatusOr<Tokenizer> Tokenizer::Load(const Model& model, const TokenizerOptions& options) {
  return LoadTokenizer(model, options);
}

absl::StatusOr<Encoding> Tokenizer::Encode(const TextInput& input,
                                           const EncodeOptions& options) const {
  return WithoutExceptions([&] {
    Encoding encoding = pipeline_->Encode(input, options);
    text::ApplyPadding({&encoding, 1}, options, special_ids());
    return encoding;
  });
}

absl::StatusOr<std::vector<Encoding>> Tokenizer::EncodeBatch(std::span<const TextInput> inputs,
                                                             const EncodeOptions& options) const {
  return WithoutExceptions([&] {
    std::vector<Encoding> encodings = EncodeEach(*pipeline_, inputs, options);
    text::ApplyPadding(encodings, options, special_ids());
    return encodings;
  });
}

absl::StatusOr<TokenMatrix> Tokenizer::EncodeMatrix(std::span<const TextInput> inputs,
                                                    const EncodeOptions& options) const {
  return WithoutExceptions([&] {
    return text::ToMatrix(EncodeEach(*pipeline_, inputs, options), options, special_ids(),
                          sides().padding);
  });
}

absl::StatusOr<TokenMatrix> Tokenizer::operator()(std::span<const std::string_view> texts) const {
  return WithoutExceptions([&] {
    std::vector<TextInput> inputs;
    for (const std::string_view text : texts) inputs.push_back({text});
    return EncodeMatrix(inputs, defaults());
  });
}

absl::StatusOr<std::string> Tokenizer::Decode(std::span<const std::int32_t> ids,
                                              bool skip_special_tokens) const {
  return WithoutExceptions([&] { return pipeline_->Decode(ids, skip_special_tokens); });
}

absl::StatusOr<Attachment> Tokenizer::Pack() const {
  return WithoutExceptions([&] { return pipeline_->definition().Pack(); });
}

const EncodeOptions& Tokenizer::defaults() const { return pipeline_->defaults(); }

Sides Tokenizer::sides() const { return pipeline_->sides(); }

std::size_t Tokenizer::size() const { return pipeline_->size(); }

SpecialIds Tokenizer::special_ids() const { return pipeline_->special_ids(); }

std::optional<std::int32_t> Tokenizer::IdOf(std::string_view token) const {
  return pipeline_->definition().IdOf(token);
}

std::optional<std::string_view> Tokenizer::TokenOf(std::int64_t id) const {
  return pipeline_->TokenOf(id);
}

const std::vector<std::string>& Tokenizer::warnings() const {
  return pipeline_->definition().warnings();
}

}  // namespace loadcombine
