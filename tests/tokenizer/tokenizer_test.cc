// What only C++ callers see. The Python tests beside this compare results with the references.
#include "loadcombine/tokenizer/tokenizer.h"

#include <thread>

#include "loadcombine/core/error.h"
#include "loadcombine/tagger/tagger.h"
#include "loadcombine/tokenizer/registry.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tokenizer SmallBert() {
  return Tokenizer::Load(OpenMemory("[PAD]\n[UNK]\n[CLS]\n[SEP]\ncafe\n##s\nя\n##я")).value();
}

TEST(Tokenizer, GivesOffsetsInEitherUnit) {
  const auto offsets = [](OffsetUnit unit) {
    return SmallBert().Encode({"Cafés я"}, {.add_special_tokens = false, .offsets = unit})->offsets;
  };
  EXPECT_THAT(offsets(OffsetUnit::kBytes), ElementsAre(Span{0, 5}, Span{5, 6}, Span{7, 9}));
  EXPECT_THAT(offsets(OffsetUnit::kCodePoints), ElementsAre(Span{0, 4}, Span{4, 5}, Span{6, 7}));
}

TEST(Tokenizer, NamesTheFirstTextThatIsNotUtf8) {
  std::vector<TextInput> inputs(20'000, {"cafe"});
  inputs[9000].pair = "ab\xED\xA0\x80";
  inputs[19'000].text = "\xFF";
  EXPECT_EQ(SmallBert().EncodeBatch(inputs, {.threads = 4}).status(),
            absl::InvalidArgumentError("text 9000: its pair: the text is not UTF-8 at byte 2"));
}

// Enough different long words to fill the cache several times, on threads that share a tokenizer.
TEST(Tokenizer, TheCacheNeverChangesAnId) {
  const Tokenizer tokenizer = Tokenizer::Load(LOADCOMBINE_GOLDEN "/bpe-v1.pdiparams").value();
  const auto compare = [&](int seed) {
    std::mt19937_64 random(seed);
    std::string text;
    while (text.size() < 700'000) {
      for (std::size_t left = 1 + random() % (random() % 2 == 0 ? 8 : 300); left > 0; --left)
        text += "ab"[random() % 2];
      text += ' ';
    }
    EXPECT_TRUE(tokenizer.Encode({text}, {})->ids ==
                tokenizer.Encode({text}, {.offsets = OffsetUnit::kBytes})->ids);
  };
  std::jthread other(compare, 1);
  compare(2);
  compare(3);
}

template <typename T>
void ExpectKind(const absl::StatusOr<T>& result, ErrorKind kind, const std::string& message) {
  EXPECT_TRUE(Fails(result, Code::kInvalidArgument, {message}));
  EXPECT_EQ(NameOf(ErrorKindOf(result.status())), NameOf(kind)) << result.status();
}

TEST(Tokenizer, ErrorsHaveTheirKinds) {
  const auto load = [](const std::string& member) {
    const std::string json =
        R"({"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}, )" + member + "}";
    return Tokenizer::Load(OpenMemory(json));
  };
  ASSERT_OK(load(R"("decoder": null)"));
  ExpectKind(load(R"("decoder")"), ErrorKind::kDamaged, "not a JSON object");
  ExpectKind(load(R"("decoder": {"type": 1})"), ErrorKind::kDamaged, "decoder.type should be");
  ExpectKind(load(R"("decoder": {"type": "CTC"})"), ErrorKind::kUnsupported, "CTC");
  ExpectKind(load(R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(?i)[a&&b]"}})"),
             ErrorKind::kUnsupported, "&& inside a class");
  ExpectKind(load(R"("added_tokens": [{"id": 0, "content": "b"}])"), ErrorKind::kMismatched,
             "which another token has");
  ExpectKind(load(R"("added_tokens": [{"id": 1, "content": ")" + std::string(4097, 'b') + "\"}]"),
             ErrorKind::kOverLimit, "longer than 4096 bytes");

  ExpectKind(TokenizerSettings::Parse("a: [b"), ErrorKind::kDamaged, "is not YAML");
  ExpectKind(TokenizerSettings::Parse("a: &b [c]\nd: *b"), ErrorKind::kUnsupported, "aliases");
  ExpectKind(Tagger::Load(LOADCOMBINE_GOLDEN "/bpe-v1.pdiparams"), ErrorKind::kMismatched,
             "exported tagger");
  EXPECT_EQ(ErrorKindOf(Tokenizer::Load(TempFolder().path()).status()), ErrorKind::kMissing);

  // A caller's own mistakes have no kind.
  ExpectKind(SmallBert().Encode("\xFF"), ErrorKind::kOther, "not UTF-8");
  ExpectKind(Tokenizer::Load(LOADCOMBINE_GOLDEN "/bpe-v1.pdiparams", {.lowercase = true}),
             ErrorKind::kOther, "its own rules for case");
}

TEST(Registry, BuildsAClassOfOnesOwnFromItsTemplate) {
  TokenizerRegistry registry;
  TokenizerSettings seen;
  const TokenizerClass own{"Own",
                           {{"MARKS", std::vector<std::string>{"[a]", "b: c"}, "Some marks."}},
                           [&](const TokenizerSettings& settings) {
                             seen = settings;
                             return std::make_shared<Tokenizer>(SmallBert());
                           }};
  ASSERT_OK(registry.Add(own));
  EXPECT_TRUE(absl::IsAlreadyExists(registry.Add(own)));
  const auto built = registry.Build(TokenizerSettings::Parse(own.Template()).value()).value();
  EXPECT_EQ(seen.values["MARKS"], own.keys[0].default_value);
  const TokenMatrix matrix = (*built)({{"cafe", ""}}).value();
  EXPECT_THAT(matrix.ids, ElementsAre(2, 4, 3, 2, 3, 0));
  EXPECT_THAT(matrix.mask, ElementsAre(1, 1, 1, 1, 1, 0));
  EXPECT_THAT(std::string(registry.Build({{{"NAME", "Own"}, {"MARK", "x"}}}).status().message()),
              HasSubstr("no setting \"MARK\"; it has MARKS"));
}

TEST(Tagger, GivesRangesInBothUnits) {
  const Tagger tagger = Tagger::Load(LOADCOMBINE_GOLDEN "/tagger-v1.pdiparams").value();
  const Tagged tagged = tagger.Tag("да нет a").value();
  ASSERT_EQ(tagged.words.size(), 3);
  EXPECT_EQ(tagged.words[1].range, (TextRange{5, 11, 3, 6}));
  EXPECT_EQ(tagger.TagWords({{{"да", "нет", "a"}}})->at(0), tagged);
  EXPECT_EQ(tagger.Tag("да\xD0").status(),
            absl::InvalidArgumentError("the text is not UTF-8 at byte 4"));
}

}  // namespace
}  // namespace loadcombine
