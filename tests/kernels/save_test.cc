#include <sys/resource.h>

#include <csignal>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

absl::Status SaveFloats(const std::string& path, const std::vector<float>& values,
                        bool overwrite = true) {
  const DenseTensor tensor = FloatTensor(values);
  return SaveCombineKernel<float>(kCpu, {&tensor}, path, overwrite, false, false, nullptr);
}

void LimitFileSize(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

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

TEST(SaveCombine, FollowsALinkAndKeepsTheMode) {
  const TempFolder folder;
  constexpr auto kMode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(folder.Write("real", "old"), kMode);
  fs::create_symlink("real", folder / "link");
  ASSERT_OK(SaveFloats(folder / "link", {1}));
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(folder.Read("real"), FloatRecord({1}));
  EXPECT_EQ(fs::status(folder / "real").permissions(), kMode);
  EXPECT_THAT(folder.List(), ElementsAre("link", "real"));
}

TEST(SaveCombine, ReportsAFullDevice) {
  EXPECT_TRUE(Fails(SaveFloats("/dev/full", {1}), Code::kUnavailable, {"No space left"}));
}

TEST(SaveCombineDeathTest, AFailedWriteLeavesTheOldFileAndNoLitter) {
  const TempFolder folder;
  const std::string path = folder.Write("w", "old");
  const auto save_on_a_full_disk = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    LimitFileSize(1000);
    _exit(Fails(SaveFloats(path, std::vector<float>(1000)), Code::kUnavailable, {"too large"}) ? 0
                                                                                               : 1);
  };
  EXPECT_EXIT(save_on_a_full_disk(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(folder.Read("w"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("w"));
}

TEST(SaveCombine, RefusesAPathThatWouldLeadElsewhere) {
  const TempFolder folder;
  folder.Write("w", "old");
  EXPECT_TRUE(Fails(SaveFloats(folder / "new/../w", {1}), Code::kUnavailable, {"No such file"}));
  for (const std::string& path : {folder / "new/", folder / "w\0x"s}) {
    EXPECT_TRUE(Fails(SaveFloats(path, {1}), Code::kInvalidArgument, {"not the name of a file"}));
  }
  EXPECT_TRUE(Fails(SaveFloats(folder.path(), {1}), Code::kUnavailable, {"Is a directory"}));
  FILE* open = std::fopen(folder.Write("gone", "").c_str(), "r");
  fs::remove(folder / "gone");
  EXPECT_TRUE(Fails(SaveFloats("/dev/fd/" + std::to_string(fileno(open)), {1}),
                    Code::kInvalidArgument, {"no name"}));
  std::fclose(open);
  EXPECT_EQ(folder.Read("w"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("w"));
}

}  // namespace
}  // namespace loadcombine
