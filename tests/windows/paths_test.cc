// How the Windows back end spells and judges paths.
#include "core/platform/paths.h"

#include "core/platform/child_process.h"
#include "core/platform/platform.h"
#include "core/platform/windows/back_end.h"
#include "serialize/model/model_files.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

TEST(WindowsPaths, AreUtf8WithForwardSlashesAsText) {
  const std::filesystem::path path = std::string("C:\\模型\\😀");
  EXPECT_EQ(path.native(), L"C:\\\u6a21\u578b\\\xd83d\xde00");
  EXPECT_EQ(StringOf(path / "w"), "C:/模型/😀/w");
  EXPECT_EQ(StringOf(std::filesystem::path("s3://bucket/a") / "b"), "s3://bucket/a/b");
}

// The forms are those of Microsoft's "Naming Files, Paths, and Namespaces".
TEST(WindowsPaths, ReachTheSystemInTheirExtendedForm) {
  EXPECT_EQ(ExtendedPath("C:/a/./b/../c"), LR"(\\?\C:\a\c)");
  EXPECT_EQ(ExtendedPath("//server/share/a"), LR"(\\?\UNC\server\share\a)");
  EXPECT_EQ(ExtendedPath(R"(\\?\C:\a/b)"), LR"(\\?\C:\a\b)");
  EXPECT_EQ(ExtendedPath(R"(\\.\C:\a)"), LR"(\\?\C:\a)");
  EXPECT_EQ(ExtendedPath("NUL"), LR"(\\.\NUL)");
  EXPECT_EQ(ExtendedPath("C:/a\0b"s), L"");
  EXPECT_EQ(StringOf(AbsolutePath(R"(\\server\share\a\..\b)")), "//server/share/b");
  EXPECT_TRUE(IsAbsolutePath(R"(\\server\share)"));
  for (const char* path : {"C:a", "\\a", "a"}) EXPECT_FALSE(IsAbsolutePath(path)) << path;
}

TEST(WindowsPaths, ANameFromAFileNeverLeavesItsFolder) {
  for (const char* name : {"C:x", "C:/x", "C:\\x", "..\\x", "a\\..\\..\\x", "\\x", "/x", "//a/b/x",
                           "a/C:x", "x:stream", ".. /x", "x.", "NUL", "a/con.bin", "COM1", "LPT¹"})
    EXPECT_FALSE(StaysInFolder(name)) << name;
  for (const char* name : {"x", "a/b.bin", "权重.w_0", ".hidden", "console", "com10", "a b"})
    EXPECT_TRUE(StaysInFolder(name)) << name;
}

TEST(WindowsPaths, TellWhatIsAtThem) {
  const TempFolder folder;
  const std::string file = folder.Write("模型/权重", "x");
  EXPECT_EQ(KindOfPath(file).value(), PathKind::kFile);
  EXPECT_EQ(KindOfPath(folder / "模型").value(), PathKind::kFolder);
  EXPECT_EQ(KindOfPath("NUL").value(), PathKind::kOther);
  for (const std::string& absent : {file + "/below", folder / "a*b", "hf:org/name"s, ""s})
    EXPECT_EQ(KindOfPath(absent).value(), PathKind::kAbsent) << absent;
  EXPECT_THAT(ListFolder(folder / "模型").value(), testing::ElementsAre("权重"));
  EXPECT_EQ(ErrorKindOf(ListFolder(folder / "none").status()), ErrorKind::kMissing);
  EXPECT_TRUE(IsSameFile(folder.Write("Case", ""), folder / "cASE"));
}

TEST(WindowsProcess, ReadsItsEnvironmentInUtf8) {
  SetEnvironmentVariableW(L"LOADCOMBINE_TEST_TEXT", std::wstring(300, L'\u6a21').c_str());
  EXPECT_THAT(FindEnvironmentVariable("LOADCOMBINE_TEST_TEXT").value(),
              testing::AllOf(testing::SizeIs(900), testing::EndsWith("模模")));
  SetEnvironmentVariableW(L"LOADCOMBINE_TEST_TEXT", nullptr);
  EXPECT_EQ(FindEnvironmentVariable("LOADCOMBINE_TEST_TEXT"), std::nullopt);
}

TEST(WindowsProcess, PassesAnyWordToAChild) {
  const std::string filter = R"(a b\"c\\" d\)";
  const std::vector<std::string> words = {"unit_tests", "--gtest_filter=" + filter};
  const ProcessResult result = RunThisProgram(words).value();
  EXPECT_THAT(result.output, testing::HasSubstr("filter = " + filter + "\r\n"));
  EXPECT_EQ(result.exit_status, 0);
}

}  // namespace
}  // namespace loadcombine
