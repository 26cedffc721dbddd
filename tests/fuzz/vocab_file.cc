// vocab.txt and vocab.json, and normalising their tokens.
#include "loadcombine/convert/vocab_file.h"

#include "convert/open/vocab_text.h"
#include "loadcombine/serialize/save.h"
#include "loadcombine/vocab/unicode.h"
#include "tests/fuzz/fuzzer.h"

namespace loadcombine::fuzz {

void VocabFile(std::string_view input) {
  Succeeded(ParseVocabText(input, /*must_be_json=*/true).status());
  const absl::StatusOr<Vocab> vocab = ParseVocabText(input, /*must_be_json=*/false);
  if (!Succeeded(vocab.status())) return;
  const std::string saved = SaveToMemory({{&*vocab}}).value();
  const Model model{{{OpenMemory(saved), std::vector{RecordSpec{RecordKind::kVocab}}}}};
  const Loaded exact = Load(model, {.vocab_mode = VocabMode::kByteExact}).value();
  Expect(std::get<Vocab>(exact.values[0]) == *vocab, "tokens survive a save");

  const Loaded loaded = Load(model).value();
  const auto& normalised = std::get<Vocab>(loaded.values[0]);
  Expect(normalised.size() + normalised.dropped().size() == vocab->size(),
         "no token goes unlisted");
  for (const auto& [key, id] : normalised) {
    Expect(normalised.Find(ToUtf8(key).value_or("")) == id, "a key in NFD finds itself");
  }
}

}  // namespace loadcombine::fuzz
