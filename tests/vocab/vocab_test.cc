// tests/differential/test_vocab.py compares every code point with Paddle's own NFD.
#include <thread>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

using Reason = DroppedToken::Reason;
using testing::ElementsAre;

Vocab Make(const Tokens& tokens, VocabMode mode = VocabMode::kNfd) {
  Vocab vocab(mode);
  for (const auto& [token, id] : tokens) vocab.Add(token, id);
  return vocab;
}

std::vector<DroppedToken> Dropped(const Vocab& vocab) {
  return {vocab.dropped().begin(), vocab.dropped().end()};
}

TEST(Nfd, DecomposesCanonicallyAndNoFurther) {
  EXPECT_EQ(ToNfd("\u00e9"), L"e\u0301");
  EXPECT_EQ(ToNfd("\ud55c"), L"\u1112\u1161\u11ab");
  EXPECT_EQ(ToNfd("\u212b"), L"A\u030a");
  EXPECT_EQ(ToNfd("q\u0307\u0323"), L"q\u0323\u0307");
  EXPECT_EQ(ToNfd("\ufb01\ufeff\u00ad\U0001f600"), L"\ufb01\ufeff\u00ad\U0001f600");
}

TEST(Nfd, StopsAtUnicode13) {
  EXPECT_EQ(ToNfd("\U00011938"), L"\U00011935\U00011930");
  EXPECT_EQ(ToNfd("a\u0301\u1abf"), L"a\u1abf\u0301");
  EXPECT_EQ(ToNfd("a\u0301\u1dfa"), L"a\u0301\u1dfa");
}

// As Python's unicodedata has them. Where wide strings are UTF-16, each of these is two elements.
TEST(Nfd, DecomposesAndOrdersBeyondTheBasicPlane) {
  EXPECT_EQ(ToNfd("\U0001d160"), L"\U0001d158\U0001d165\U0001d16e");
  EXPECT_EQ(ToNfd("\U0002f803\ufa6c"), L"\U00020122\U000242ee");
  EXPECT_EQ(ToNfd("a\u0301\U0001d16d\U0001d167"), L"a\U0001d167\U0001d16d\u0301");
  // The second half of U+1F480 is U+DC80, which alone stands for the byte 0x80.
  EXPECT_EQ(ToUtf8(ToWide("\U0001f480\x80")), "\U0001f480\x80");
  EXPECT_EQ(Printable("\U0001f480\U000e0001"), "\U0001f480\\u{e0001}");
}

TEST(Nfd, RefusesInvalidUtf8) {
  for (const char* bytes : {"\xff", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "a\xe4\xb8"}) {
    EXPECT_EQ(ToNfd(bytes), std::nullopt);
  }
}

TEST(Wide, RoundTripsAnyBytes) {
  EXPECT_EQ(ToWide("a\xff\u4e16"), (std::wstring{L'a', 0xDCFF, 0x4e16}));
  EXPECT_EQ(ToUtf8(std::wstring(1, 0xD800)), std::nullopt);
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const std::string bytes = RandomBytes(random, random() % 12);
    ASSERT_EQ(ToUtf8(ToWide(bytes)), bytes);
  }
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Printable("w\u4e16\x1b[2J\n\xff\\\xc2\x9b"), "w\u4e16\\x1b[2J\\x0a\\xff\\\\\\u{009b}");
}

TEST(Vocab, FindsByKeyAndBySpelling) {
  const Vocab vocab = Make({{"caf\u00e9", 1}, {"a\0b\xff"s, -2}});
  EXPECT_EQ(vocab.Find(L"cafe\u0301"), 1);
  EXPECT_EQ(vocab.Find(L"caf\u00e9"), std::nullopt);
  EXPECT_EQ(vocab.Find("caf\u00e9"), 1);
  EXPECT_EQ(vocab.Find(L"a"), -2);
  EXPECT_EQ(Vocab().Find("a"), std::nullopt);
}

TEST(Vocab, ReportsWhatPaddleDropsInSilence) {
  const Vocab vocab = Make({{"", 0}, {"\0a"s, 1}, {"\xff", 2}, {"a", 3}, {"a", 4}});
  EXPECT_EQ(vocab, Make({{"a", 3}}));
  EXPECT_THAT(Dropped(vocab), ElementsAre(DroppedToken{"", 0, Reason::kEmpty},
                                          DroppedToken{"\0a"s, 1, Reason::kEmpty},
                                          DroppedToken{"\xff", 2, Reason::kInvalidUtf8},
                                          DroppedToken{"a", 4, Reason::kCollision}));
}

TEST(Vocab, GivesACollisionToTheTokenAlreadyInNfdAndElseToTheFirst) {
  const std::string angstrom = "\u212b";
  const std::string composed = "\u00c5";
  const std::string decomposed = "A\u030a";
  EXPECT_EQ(Make({{angstrom, 1}, {composed, 2}}).Find(decomposed), 1);
  EXPECT_EQ(Make({{decomposed, 1}, {composed, 2}}).Find(decomposed), 1);
  const Vocab vocab = Make({{composed, 1}, {decomposed, 2}, {decomposed, 3}});
  EXPECT_EQ(vocab.Find(decomposed), 2);
  EXPECT_THAT(Dropped(vocab), ElementsAre(DroppedToken{composed, 1, Reason::kCollision},
                                          DroppedToken{decomposed, 3, Reason::kCollision}));
}

TEST(Vocab, ByteExactModeKeepsEveryDistinctToken) {
  const Tokens tokens = {{"\u0120the", 0}, {"G\u0307the", 1}, {"", 2}, {"\xff", 3}, {"a\0b"s, 4}};
  const Vocab vocab = Make(tokens, VocabMode::kByteExact);
  EXPECT_TRUE(vocab.dropped().empty());
  for (const auto& [token, id] : tokens) {
    EXPECT_EQ(vocab.Find(token), id);
    EXPECT_EQ(vocab.entries()[id].token, ToWide(token));
  }
}

TEST(Vocab, ACopyOutlivesItsOriginal) {
  Vocab copy;
  {
    const Vocab original =
        Make({{"a long enough token", 1}, {"a long enough token", 2}}, VocabMode::kByteExact);
    copy = original;
  }
  EXPECT_EQ(copy.Find("a long enough token"), 1);
  EXPECT_EQ(copy.mode(), VocabMode::kByteExact);
  EXPECT_EQ(copy.dropped().size(), 1);
}

TEST(Vocab, IsBuiltAndReadFromManyThreads) {
  const Vocab shared = Make({{"\u00e9", 5}});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 200; ++i) ASSERT_EQ(Make({{"e\u0301", 5}}), shared);
    });
  }
}

}  // namespace
}  // namespace loadcombine
