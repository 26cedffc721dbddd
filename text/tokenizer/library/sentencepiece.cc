#include "text/tokenizer/library/sentencepiece.h"

#include <sentencepiece_processor.h>

namespace loadcombine::text {

SentencePieceLibrary::Failure SentencePieceLibrary::Load(std::string_view model) {
  processor_ = std::make_shared<sentencepiece::SentencePieceProcessor>();
  const auto status = processor_->LoadFromSerializedProto(model);
  return status.ok() ? Failure() : status.ToString();
}

std::size_t SentencePieceLibrary::size() const { return processor_->GetPieceSize(); }

SentencePieceLibrary::Failure SentencePieceLibrary::Encode(std::string_view text,
                                                           const PieceCallback& on_piece) const {
  sentencepiece::ImmutableSentencePieceText result;
  if (const auto status = processor_->Encode(text, result.mutable_proto()); !status.ok())
    return status.ToString();
  for (int i = 0; i < static_cast<int>(result.pieces_size()); ++i) {
    const auto piece = result.pieces(i);
    on_piece(piece.id(), piece.begin(), piece.end());
  }
  return std::nullopt;
}

}  // namespace loadcombine::text
