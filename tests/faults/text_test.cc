// Opening and running tokenizers and taggers, under every fault.
#include "loadcombine/tagger/tagger.h"
#include "loadcombine/tokenizer/tokenizer.h"
#include "tests/faults/fault_loop.h"

namespace loadcombine {
namespace {

class TextModels : public testing::TestWithParam<Fault> {
 protected:
  // `work` sets `count_`.
  void Loop(const std::function<absl::Status()>& work, std::size_t expected) {
    const auto collect = [&] { return std::string(std::exchange(count_, 0), '.'); };
    RunFaultLoop({work, collect, std::string(expected, '.')}, GetParam());
  }

  absl::Status Encode(const std::filesystem::path& path) {
    const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Load(path);
    if (!tokenizer.ok()) return tokenizer.status();
    const absl::StatusOr<TokenMatrix> matrix = (*tokenizer)({{"Ab ab<s>", "ab"}});
    if (matrix.ok()) count_ = matrix->ids.size();
    return matrix.status();
  }

  const TempFolder folder_;
  std::size_t count_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Faults, TextModels,
                         testing::Values(kFailedRead, kFailedFileCall, kFailedAllocation,
                                         kShortTransfer, kInterruption));

TEST_P(TextModels, AVocabularyWithItsConfig) {
  folder_.Write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\n##b\nA");
  folder_.Write("tokenizer_config.json", R"({"do_lower_case": true, "mask_token": "<s>"})");
  Loop([&] { return Encode(folder_.path()); }, 2 * 7);
}

TEST_P(TextModels, AStoredTokenizer) {
  const std::filesystem::path path = LOADCOMBINE_GOLDEN "/bpe-v1.pdiparams";
  Loop([&] { return Encode(path); }, 2 * 5);
}

TEST_P(TextModels, PackingATokenizer) {
  const std::filesystem::path path = LOADCOMBINE_GOLDEN "/bpe-v1.pdiparams";
  const auto pack = [&] {
    const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Load(path);
    if (!tokenizer.ok()) return tokenizer.status();
    const absl::StatusOr<Attachment> packed = tokenizer->Pack();
    if (packed.ok()) count_ = packed->records.size();
    return packed.status();
  };
  Loop(pack, 5);  // The settings, the lexicon's three records, and the merges.
}

TEST_P(TextModels, ATagger) {
  const std::filesystem::path path = LOADCOMBINE_GOLDEN "/tagger-v1.pdiparams";
  const auto tag = [&] {
    const absl::StatusOr<Tagger> tagger = Tagger::Load(path);
    if (!tagger.ok()) return tagger.status();
    const absl::StatusOr<Tagged> tagged = tagger->Tag("да нет a.");
    if (tagged.ok()) count_ = tagged->words.size();
    return tagged.status();
  };
  Loop(tag, 4);
}

}  // namespace
}  // namespace loadcombine
