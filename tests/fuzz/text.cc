// Tokenizers and taggers: their files, their stored records, and the text that they are given.
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "convert/transform/reindex.h"
#include "core/checksum.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/tagger/export.h"
#include "loadcombine/tagger/tagger.h"
#include "loadcombine/tokenizer/registry.h"
#include "serialize/io/memory_source.h"
#include "tests/fuzz/fuzzer.h"
#include "text/tokenizer/steps/normalizers.h"
#include "text/tokenizer/yaml.h"
#include "vocab/utf8.h"

namespace loadcombine::fuzz {
namespace {

constexpr std::string_view kUsualText = " Ab ab<s> Да, нет's 12 e\u0301\u0323 世界\n\n";

// What comes before the first two bytes 0xFC. The rest stays in `input`.
std::string_view TakePart(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find("\xFC\xFC"));
  input.remove_prefix(std::min(input.size(), part.size() + 2));
  return part;
}

void TryTokenizer(const Tokenizer& tokenizer, std::string_view text) {
  const absl::StatusOr<Encoding> plain = tokenizer.Encode({text, text}, {});
  const absl::StatusOr<Encoding> placed =
      tokenizer.Encode({text, text}, {.offsets = OffsetUnit::kBytes});
  if (!Succeeded(plain.status()) || !Succeeded(placed.status())) return;
  Expect(plain->ids == placed->ids, "offsets do not change ids");
  for (const Span span : placed->offsets)
    Expect(span.begin <= text.size() && span.end <= text.size(), "offsets lie in the text");
  for (const std::int32_t id : plain->ids)
    Expect(id >= 0 && id < std::ssize(tokenizer), "ids are below the size");
  const absl::StatusOr<std::string> decoded = tokenizer.Decode(plain->ids, false);
  if (Succeeded(decoded.status())) Expect(!FindInvalidUtf8(*decoded), "decoding gives UTF-8");
  if (!tokenizer.defaults().padding) Succeeded(tokenizer.Encode(text).status());
}

void TryTagger(const Model& model, std::string_view text) {
  const absl::StatusOr<Tagger> tagger = Tagger::Load(model);
  if (!Succeeded(tagger.status())) return;
  const absl::StatusOr<Tagged> tagged = tagger->Tag(text);
  if (!Succeeded(tagged.status())) return;
  for (const TaggedWord& word : tagged->words) {
    Expect(!word.range.In(text).empty() && word.head <= std::ssize(tagged->words) &&
               word.label != "<pad>",
           "a word has text, a label, and a head in its sentence");
  }
}

// Four bytes each: a record, a position in it, and a new byte. The last positions are its shape's.
void Change(std::string_view edits, std::vector<Record>& records) {
  std::vector<std::string> payloads;
  for (const Record& record : records) {
    std::string& payload = payloads.emplace_back(record.bytes, '\0');
    record.source->Read(record.offset, std::as_writable_bytes(std::span(payload))).value();
  }
  for (; edits.size() >= 4; edits.remove_prefix(4)) {
    const auto byte = [&](int i) { return static_cast<std::uint8_t>(edits[i]); };
    Record& record = records[byte(0) % records.size()];
    std::string& payload = payloads[byte(0) % records.size()];
    if (byte(1) == 0xFF && !record.shape.empty()) {
      record.shape[byte(2) % record.shape.size()] = byte(3) % 32;
      payload.resize(std::accumulate(record.shape.begin(), record.shape.end(), SizeOf(record.dtype),
                                     std::multiplies()));
    } else if (!payload.empty()) {
      payload[(byte(1) << 8 | byte(2)) % payload.size()] = edits[3];
    }
  }
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (KeyOf(records[i]).ends_with("_sum") && payloads[i].size() == 8) {
      const std::uint64_t of_block = Xxh3(std::as_bytes(std::span(payloads[i - 1])));
      const std::uint64_t sum = Xxh3(std::as_bytes(std::span(&of_block, 1)));
      payloads[i].assign(reinterpret_cast<const char*>(&sum), sizeof sum);
    }
    records[i].source = OwnMemory(payloads[i], "changed");
    records[i].offset = 0;
    records[i].bytes = payloads[i].size();
    records[i].seal = nullptr;
  }
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(memfd_create("fuzz", 0)) {
    Expect(write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes),
           "a file is written");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  std::string path() const { return Cat("/proc/self/fd/", descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

void TokenizerFile(std::string_view input) {
  const std::string_view file = TakePart(input);
  const auto cleaning = static_cast<Cleaning>(input.size() % 4);
  const absl::StatusOr<Tokenizer> tokenizer =
      Tokenizer::Load(OpenMemory(file), {.cleaning = cleaning});
  if (!Succeeded(tokenizer.status())) return;
  for (const std::string_view text : {kUsualText, input}) TryTokenizer(*tokenizer, text);
  const std::string stored = AttachmentToMemory(tokenizer->Pack().value()).value();
  const absl::StatusOr<Encoding> before = tokenizer->Encode({input}, {});
  Expect(Tokenizer::Load(OpenMemory(stored)).value().Encode({input}, {}) == before,
         "a stored tokenizer is the same");
}

void StoredRecords(std::string_view input) {
  constexpr std::array kGolden = {"bpe", "unigram", "tagger"};
  if (input.empty()) return;
  const std::string_view name = kGolden[static_cast<std::uint8_t>(input[0]) % kGolden.size()];
  input.remove_prefix(1);
  const std::string_view edits = TakePart(input);
  const Model golden = OpenAnyModel(Cat(LOADCOMBINE_GOLDEN "/", name, "-v1.pdiparams")).value();
  const Model changed = Reindexed(golden, [&](RecordList& index) {
                          Change(edits, index.records);
                          return absl::OkStatus();
                        }).value();
  if (name == "tagger") return TryTagger(changed, Cat(kUsualText, input));
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Load(changed);
  if (Succeeded(tokenizer.status())) TryTokenizer(*tokenizer, Cat(kUsualText, input));
}

void ConditionerFiles(std::string_view input) {
  const std::string_view yaml = TakePart(input), characters = TakePart(input),
                         phrases = TakePart(input);
  Succeeded(TokenizerSettings::Parse(yaml).status());
  Succeeded(WithoutExceptions([&] { text::YamlNode::Parse(yaml).Strings(); }));
  Succeeded(WithoutExceptions([&] {
    Bundle tables;
    text::PutPinyinTables(characters, phrases, tables);
    text::Editors editors;
    editors.set_max_bytes(1 << 20);
    const std::string given = WithValidUtf8(input);
    Expect(!FindInvalidUtf8(text::PinyinStep(tables)({given}, editors).bytes), "pinyin is UTF-8");
  }));
}

void Packs(std::string_view input) {
  const MemoryFile slovnet(Packed(TakePart(input))), navec(Packed(TakePart(input)));
  const absl::StatusOr<Model> model = ExportTagger(slovnet.path(), {.navec = navec.path()});
  if (Succeeded(model.status())) TryTagger(*model, Cat(kUsualText, input));
}

}  // namespace loadcombine::fuzz
