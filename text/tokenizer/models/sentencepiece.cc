// Runs a .model file with the SentencePiece library. A word is all the text between added tokens.
#include "text/tokenizer/library/sentencepiece.h"

#include "text/tokenizer/models/sentencepiece_file.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {
namespace {

class SentencePiece final : public WordModel {
 public:
  explicit SentencePiece(const ModelParts& parts) {
    std::string bytes(parts.bundle.Bytes(kSentencePieceRecord));
    for (const std::string_view piece : SentencePieceFile(bytes).pieces) {
      const std::optional<std::int32_t> id = parts.lexicon.IdOf(piece);
      if (!id) ThrowMalformed("the piece \"", Printable(piece), "\" is not in the vocabulary");
      ids_.push_back(*id);
    }
    // Protobuf merges repeated messages, so append a normalizer_spec with add_dummy_prefix = false.
    if (!parts.description["dummy_prefix"].Bool(true)) bytes.append({0x1A, 0x02, 0x18, 0x00});
    Check(library_.Load(bytes));
    if (library_.size() != ids_.size()) ThrowMalformed("the pieces are malformed");
  }

  void AddWord(std::string_view word, Pieces& pieces) const override {
    const auto size = static_cast<std::uint32_t>(word.size());
    Check(library_.Encode(word, [&](std::uint32_t id, std::uint32_t begin, std::uint32_t end) {
      pieces.items.Add({ids_.at(id), std::min(begin, size), std::min(end, size)});
    }));
  }

 private:
  static void Check(const SentencePieceLibrary::Failure& failure) {
    if (failure) ThrowMalformed("SentencePiece: ", Printable(*failure));
  }

  SentencePieceLibrary library_;
  std::vector<std::int32_t> ids_;  // Maps the library's ids to ours.
};

}  // namespace

std::unique_ptr<WordModel> MakeSentencePiece(const ModelParts& parts) {
  return std::make_unique<SentencePiece>(parts);
}

}  // namespace loadcombine::text
