// The trie, JSON, and the helpers for UTF-8 and character classes.
#include <cmath>
#include <map>

#include "convert/json/json.h"
#include "tests/support/support.h"
#include "text/characters.h"
#include "text/json_value.h"
#include "text/trie.h"

namespace loadcombine {
namespace {

TEST(Trie, AgreesWithAMap) {
  std::mt19937_64 random(1);
  const auto any_text = [&] {
    std::string text = RandomBytes(random, random() % 7);
    for (char& byte : text)
      byte = static_cast<char>(static_cast<std::uint8_t>(byte) % (text.size() < 3 ? 255 : 5));
    return text;
  };
  std::vector<std::string> texts(20'000);
  std::vector<Trie::Key> keys;
  std::map<std::string, std::uint32_t> expected;
  for (std::string& text : texts) {
    text = any_text();
    keys.push_back({text, expected[text] = keys.size()});
  }
  const std::vector<std::uint32_t> units = Trie::Build(keys).value();
  const Trie trie = Trie::View(units, keys.size()).value();
  EXPECT_TRUE(trie.EveryKeyHasValue());
  for (int i = 0; i < 20'000; ++i) {
    const std::string text = any_text();
    ASSERT_EQ(trie.Find(text),
              expected.contains(text) ? std::optional(expected[text]) : std::nullopt);
    std::size_t longest = text.size();
    while (!expected.contains(text.substr(0, longest))) --longest;
    ASSERT_EQ(Trie::LongestMatch(trie.root(), text).bytes, longest);
  }
}

TEST(Trie, RefusesUnitsThatPointOutside) {
  const std::vector<std::uint32_t> none = Trie::Build({}).value();
  EXPECT_EQ(Trie::View(none, 0)->Find("a"), std::nullopt);
  const std::vector<std::uint32_t> units = Trie::Build({{"ab", 7}}).value();
  EXPECT_FALSE(Trie::View(units, 7).ok());
  EXPECT_FALSE(Trie::View({}, 8).ok());
  EXPECT_FALSE(Trie::View(std::span(units).first(255), 8).ok());
  for (const std::uint32_t root : {256U << 10, 1U << 10 | 1U << 9, 1U << 31}) {
    std::vector<std::uint32_t> damaged = units;
    damaged[0] = root;
    EXPECT_FALSE(Trie::View(damaged, 8).ok());
  }
  std::vector<std::uint32_t> without_value = units;
  std::ranges::replace(without_value, 1U << 31 | 7, 99);
  EXPECT_EQ(Trie::View(without_value, 8)->Find("ab"), 0);
  EXPECT_FALSE(Trie::View(without_value, 8)->EveryKeyHasValue());
  EXPECT_FALSE(Trie::View(without_value, 0).ok());
}

// As Python's bytes.decode(errors="replace") has them.
TEST(Utf8, InvalidSequences) {
  for (const auto& [bytes, replacements] : {std::pair("\x80", 1),
                                            {"\xC0\xAF", 2},
                                            {"\xE0\x80\x80", 3},
                                            {"\xED\xA0\x80", 3},
                                            {"\xF0\x80\x80", 3},
                                            {"\xF4\x90", 2},
                                            {"\xF5", 1},
                                            {"\xF0\x9F\x98", 1},
                                            {"\xE4\xB8", 1}}) {
    std::string expected = "aя世😀";
    const std::string given = expected + bytes;
    EXPECT_EQ(FindInvalidUtf8(given), expected.size());
    for (int i = 0; i < replacements; ++i) expected += "\uFFFD";
    EXPECT_EQ(WithValidUtf8(given), expected);
    EXPECT_EQ(WithValidUtf8(given + "z"), expected + "z");
  }
}

TEST(Utf8, SteppingAndCounting) {
  const std::string text = "aя世😀";
  std::string again;
  for (std::size_t at = 0; at < text.size(); at = again.size())
    AppendUtf8(CharacterAt(text, at).point, again);
  EXPECT_EQ(again, text);
  EXPECT_EQ(CharacterBefore(text, text.size()).point, U'😀');
  EXPECT_EQ(CountCharacters(text), 4);
  CodePointCounter counter(text);
  EXPECT_EQ(counter.At(10), 4);
  EXPECT_EQ(counter.At(1), 1);
}

// As Python's str.lower has them.
TEST(Characters, Lowercase) {
  for (const auto& [given, expected] : {std::pair("Az1ЯİẞǅΣ'", "az1яi̇ßǆς'"),
                                        {"Σ", "σ"},
                                        {"1Σ", "1σ"},
                                        {"Α'Σ'Α", "α'σ'α"},
                                        {"ΑΣ 𐐀😀é", "ας 𐐨😀é"}}) {
    const std::string_view text = given;
    std::string lowered;
    for (std::size_t at = 0; at < text.size(); at += CharacterAt(text, at).bytes) {
      const Lowercased lower = LowercaseInContext(text, at);
      AppendUtf8(lower.point, lowered);
      if (lower.has_dot) AppendUtf8(kCombiningDot, lowered);
    }
    EXPECT_EQ(lowered, expected);
  }
  EXPECT_EQ(Properties().Find("1 𐐀", 0, kLetter), 2);
  EXPECT_EQ(Properties().Find("1 ", 0, kLetter), 2);
}

// As Python's json.dumps writes them, after bytes.decode(errors="replace").
TEST(JsonWriter, EqualsPythons) {
  const Json::Members members = {{"z\"", std::string_view("\\\n\x01\x7Fé😀\xFF.\xE4\xB8")},
                                 {"a", std::vector{0.1 + 0.2, 1.0, 1e-7, -2.5e300}},
                                 {"", std::vector{UINT64_MAX}},
                                 {"empty", Json::Object({})}};
  EXPECT_EQ(Json::Object(members).text(),
            R"({"z\"": "\\\n\u0001\u007f\u00e9\ud83d\ude00\ufffd.\ufffd", )"
            R"("a": [0.30000000000000004, 1.0, 1e-07, -2.5e+300], )"
            R"("": [18446744073709551615], "empty": {}})");
  EXPECT_EQ(Json(std::vector<double>{NAN, HUGE_VAL}).text(), "[null, null]");
}

TEST(JsonValue, ErrorsGiveThePath) {
  const auto error_of = [](const JsonValue& value) {
    return std::string(WithoutExceptions([&] { value.String(); }).message());
  };
  // Each value outlives the root that it came from.
  const auto root = [] { return JsonValue::Parse(R"({"a": [0, {"b": 0, "c": [0]}]})", "this"); };
  EXPECT_EQ(error_of(root()), "the object should be a string");
  EXPECT_EQ(error_of(root()["a"].Items()[0]), "a[0] should be a string");
  const JsonValue deep = root()["a"].Items()[1].Members()[1].second.Items()[0];
  EXPECT_EQ(error_of(deep), "a[1].c[0] should be a string");
  const JsonValue missing = root()["a"].Items()[1][std::string(20, 'x')]["y"];
  EXPECT_EQ(error_of(missing), "a[1].xxxxxxxxxxxxxxxxxxxx.y is missing");
  EXPECT_EQ(error_of(JsonValue()["x"]), "x is missing");
}

}  // namespace
}  // namespace loadcombine
