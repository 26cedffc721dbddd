// The public calls: threads, padding and matrices around Pipeline.
#include "loadcombine/tokenizer/tokenizer.h"

#include "convert/text_input.h"
#include "core/machine.h"
#include "tokenizer/import/sources.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/steps/cleaning.h"

namespace loadcombine {
namespace {

template <typename Source>
absl::StatusOr<Tokenizer> LoadTokenizer(const Source& source, const TokenizerOptions& options) {
  return Catching([&] {
    text::Found found = text::FindDefinition(source, {options});
    if (options.cleaning) found.definition.Set("cleaning", text::NameOf(*options.cleaning));
    return Tokenizer(text::Compile(std::move(found)));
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
  ForEachStretch(inputs.size(), bytes_of, kEncodingSizes, options.threads, [&](auto i, auto end) {
    for (; i < end; ++i)
      ConcerningText(i, [&] { encodings[i] = pipeline.Encode(inputs[i], options); });
  });
  return encodings;
}

std::size_t LongestOf(std::span<const Encoding> encodings) {
  std::size_t longest = 0;
  for (const Encoding& encoding : encodings) longest = std::max(longest, encoding.ids.size());
  return longest;
}

Padding WithPadId(Padding padding, const SpecialIds& ids) {
  if (!padding.id) padding.id = ids.pad ? ids.pad : ids.end;
  return padding;
}

void PadAsAsked(std::span<Encoding> encodings, const EncodeOptions& options,
                const SpecialIds& ids) {
  if (!options.padding) return;
  const Padding padding = WithPadId(*options.padding, ids);
  const std::size_t length = text::PaddedLength(padding, LongestOf(encodings));
  for (Encoding& each : encodings) text::Pad(each, length, padding, options);
}

TokenMatrix MatrixOf(std::vector<Encoding> encodings, const Padding& padding,
                     const EncodeOptions& options) {
  const bool has_offsets = options.offsets != OffsetUnit::kNone;
  Padding to_fit = padding;
  to_fit.length = std::nullopt;
  TokenMatrix matrix{encodings.size(), std::max(text::PaddedLength(padding, 0),
                                                text::PaddedLength(to_fit, LongestOf(encodings)))};
  const std::size_t cells = matrix.rows * matrix.columns;
  if (MemoryIfLessThan(cells * (has_offsets ? 6 : 3) * sizeof(std::int64_t))) {
    OrRefuse(absl::ResourceExhaustedError(Cat(matrix.rows, " rows of ", matrix.columns,
                                              " ids do not fit in memory; set a maximum length")));
  }
  for (auto* values : {&matrix.ids, &matrix.type_ids, &matrix.mask}) values->reserve(cells);
  const auto append = [](const auto& row, auto& to) {
    to.insert(to.end(), row.begin(), row.end());
  };
  for (Encoding& each : encodings) {
    Encoding row = std::move(each);
    text::Pad(row, matrix.columns, padding, options);
    append(row.ids, matrix.ids);
    append(row.type_ids, matrix.type_ids);
    append(row.mask, matrix.mask);
    append(row.word_ids, matrix.word_ids);
    for (const Span span : row.offsets) append(std::array{span.begin, span.end}, matrix.offsets);
    matrix.excess.push_back(row.excess);
  }
  return matrix;
}

}  // namespace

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
  return Catching([&] {
    Encoding encoding = pipeline_->Encode(input, options);
    PadAsAsked({&encoding, 1}, options, special_ids());
    return encoding;
  });
}

absl::StatusOr<std::vector<Encoding>> Tokenizer::EncodeBatch(std::span<const TextInput> inputs,
                                                             const EncodeOptions& options) const {
  return Catching([&] {
    std::vector<Encoding> encodings = EncodeEach(*pipeline_, inputs, options);
    PadAsAsked(encodings, options, special_ids());
    return encodings;
  });
}

absl::StatusOr<TokenMatrix> Tokenizer::EncodeMatrix(std::span<const TextInput> inputs,
                                                    const EncodeOptions& options) const {
  return Catching([&] {
    return MatrixOf(
        EncodeEach(*pipeline_, inputs, options),
        WithPadId(options.padding.value_or(Padding{.side = sides().padding}), special_ids()),
        options);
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
  return Catching([&] { return pipeline_->Decode(ids, skip_special_tokens); });
}

absl::StatusOr<Attachment> Tokenizer::Pack() const {
  return Catching([&] { return pipeline_->definition().Pack(); });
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
