#include "tests/support/support.h"

namespace loadcombine {
namespace {

TEST(SaveCombine, MakesMissingFolders) {
  const TempFolder folder;
  ASSERT_OK(SaveFloats(folder / "a/b/w", {1, 2}));
  EXPECT_EQ(folder.Read("a/b/w"), FloatRecord({1, 2}));
}

TEST(SaveCombine, CastsOnTheWayOut) {
  const DenseTensor tensor = FloatTensor(std::vector<float>(300'001, 1.5));
  RawTensor out;
  ASSERT_OK(SaveCombineTensorKernel<float>(kCpu, {&tensor}, "", true, true, true, &out));
  EXPECT_TRUE(*out.Get<std::string>() ==
              DenseRecord(DataType::kFloat16, {300'001},
                          BytesOf(std::vector<std::uint16_t>(300'001, 0x3e00))));
}

TEST(SaveCombine, WritesVocabularyKeysInOrder) {
  Vocab vocab;
  vocab.Add("z", 1);
  vocab.Add("\u00e9", 2);
  RawTensor out;
  ASSERT_OK(SaveCombineVocabKernel<float>(kCpu, {&vocab}, "", true, true, true, &out));
  EXPECT_EQ(*out.Get<std::string>(), VocabRecord({{"z", 1}, {"e\u0301", 2}}));
}

TEST(SaveCombine, WithoutOverwriteKeepsAnExistingFile) {
  const TempFolder folder;
  ASSERT_OK(SaveFloats(folder / "w", {1}, /*overwrite=*/false));
  EXPECT_TRUE(Fails(SaveFloats(folder / "w", {2}, false), Code::kFailedPrecondition, {"/w:"}));
  RawTensor out;
  EXPECT_TRUE(Fails(SaveCombineKernel<float>(kCpu, {}, folder / "w", false, false, true, &out),
                    Code::kFailedPrecondition));
  EXPECT_EQ(folder.Read("w"), FloatRecord({1}));
}

TEST(SaveCombine, RefusesBadInputsBeforeItWritesAnything) {
  const TempFolder folder;
  const DenseTensor good = FloatTensor({1});
  const DenseTensor uninitialised;
  const RawTensor empty;
  const auto save = [&](const std::vector<const DenseTensor*>& x) {
    return SaveCombineKernel<float>(kCpu, x, folder / "new/w", true, false, false, nullptr);
  };
  EXPECT_TRUE(Fails(save({&good, &uninitialised}), Code::kInvalidArgument, {"input 1"}));
  EXPECT_TRUE(Fails(save({nullptr}), Code::kInvalidArgument, {"null"}));
  EXPECT_TRUE(Fails(
      SaveCombineExtendedKernel<float>(kCpu, {&empty}, folder / "w", true, false, false, nullptr),
      Code::kInvalidArgument, {"input 0"}));
  EXPECT_TRUE(Fails(SaveCombineKernel<float>(kCpu, {&good}, "", true, false, true, nullptr),
                    Code::kInvalidArgument, {"RawTensor"}));
  EXPECT_TRUE(folder.List().empty());
}

}  // namespace
}  // namespace loadcombine
