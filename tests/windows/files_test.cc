// Reads, mappings and saves on Windows, where open files behave otherwise than on POSIX.
#include <fcntl.h>
#include <io.h>

#include <numeric>

#include "core/interruption.h"
#include "core/parallel.h"
#include "core/platform/file_descriptor.h"
#include "core/platform/publisher.h"
#include "core/platform/windows/back_end.h"
#include "kernels/c/handles.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

std::string CountingWords(std::size_t count) {
  std::vector<std::uint32_t> words(count);
  std::iota(words.begin(), words.end(), 0);
  return BytesOf(words);
}

std::string TextIn(const Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

TEST(WindowsFiles, ThreadsReadOneFileAtTheirOwnOffsets) {
  const TempFolder folder;
  const auto file = FileDescriptor::OpenToRead(folder.Write("f", CountingWords(4096))).value();
  ASSERT_OK(ParallelFor(4096, 8, [&](std::size_t task, std::size_t) {
    std::uint32_t word = 0;
    const auto got = file.Read(4 * task, std::as_writable_bytes(std::span(&word, 1)));
    EXPECT_EQ(word, task);
    return got.status();
  }));
  std::array<std::byte, 8> tail{};
  EXPECT_EQ(file.Read(4 * 4095, tail).value(), 4);
  EXPECT_EQ(file.Read(std::uint64_t{5} << 30, tail).value(), 0);
}

TEST(WindowsFiles, ACallersDescriptorKeepsItsPositionAndItsTextModeDoesNotApply) {
  const TempFolder folder;
  const int descriptor = _wopen(fs::path(folder.Write("f", "ab\r\n\x1az")).c_str(), _O_TEXT);
  _lseek(descriptor, 1, SEEK_SET);
  const std::shared_ptr<ByteSource> source = OpenDescriptor(descriptor, "f").value();
  std::string text(5, '.');
  EXPECT_EQ(source->Read(0, std::as_writable_bytes(std::span(text))).value(), 5);
  EXPECT_EQ(text, "b\r\n\x1az");
  EXPECT_EQ(_tell(descriptor), 1);
  _close(descriptor);
  EXPECT_TRUE(Fails(OpenDescriptor(descriptor, "f"), Code::kUnavailable, {"Bad file descriptor"}));
}

TEST(WindowsFiles, AMappingStartsAnywhereAndIsPrivate) {
  const TempFolder folder;
  const std::string bytes = CountingWords(50'000);
  const auto file = FileDescriptor::OpenToRead(folder.Write("f", bytes)).value();
  for (const std::size_t offset : {0, 4096, 65535, 65536, 70'001}) {
    const Buffer view = file.Map(1000, offset).value();
    EXPECT_EQ(TextIn(view), bytes.substr(offset, 1000));
    view.data()[0] = std::byte{0xEE};
  }
  EXPECT_TRUE(folder.Read("f") == bytes);
}

TEST(WindowsFiles, AWaitForAPipeCanBeInterrupted) {
  std::array<int, 2> ends{};
  ASSERT_EQ(_pipe(ends.data(), 4096, _O_BINARY), 0);
  const FileDescriptor reading(ends[0]);
  const FileDescriptor writing(ends[1]);
  int polls = 0;
  const auto should_stop = [&] { return ++polls == 3; };
  const InterruptionScope scope(should_stop);
  std::array<std::byte, 8> out{};
  EXPECT_TRUE(Fails(reading.Read(std::nullopt, out), Code::kCancelled));
}

TEST(WindowsSaves, ReplaceAFileThatIsOpenOrMapped) {
  const TempFolder folder;
  for (const bool stays_open : {true, false}) {
    {
      auto old = FileDescriptor::OpenToRead(folder.Write("w", "old")).value();
      const Buffer view = old.Map(3).value();
      if (!stays_open) old = FileDescriptor();
      ASSERT_OK(SaveFloats(folder / "w", {1}));
      EXPECT_EQ(folder.Read("w"), FloatRecord({1}));
      EXPECT_EQ(TextIn(view), "old");
    }
    EXPECT_THAT(folder.List(), ElementsAre("w"));
  }
}

TEST(WindowsSaves, KeepAFileThatAnotherProgramWillNotLetGo) {
  const TempFolder folder;
  const FileDescriptor held(_wopen(fs::path(folder.Write("w", "old")).c_str(), _O_RDONLY));
  EXPECT_TRUE(Fails(SaveFloats(folder / "w", {1}), Code::kUnavailable, {"has the file open"}));
  EXPECT_EQ(folder.Read("w"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("w"));
}

TEST(WindowsSaves, KeepAReadOnlyFile) {
  const TempFolder folder;
  const fs::path path = folder.Write("w", "old");
  SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_READONLY);
  EXPECT_TRUE(Fails(SaveFloats(folder / "w", {1}), Code::kUnavailable, {"Permission denied"}));
  SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_NORMAL);
  EXPECT_EQ(folder.Read("w"), "old");
}

TEST(WindowsSaves, LeaveNothingUntilTheyArePublished) {
  const TempFolder folder;
  folder.Write("w", "old");
  for (const char* name : {"w", "new/w"}) {
    Publisher publisher;
    ASSERT_OK(publisher.Open(folder / name)->Write(std::nullopt, std::as_bytes(std::span("new"))));
  }
  EXPECT_EQ(folder.Read("w"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("w"));

  Publisher late;
  FileDescriptor file = late.Open(folder / "x").value();
  folder.Write("x", "first");
  EXPECT_TRUE(Fails(late.Publish(std::move(file), /*overwrite=*/false, /*sync=*/false),
                    Code::kFailedPrecondition));
  EXPECT_EQ(folder.Read("x"), "first");
}

TEST(WindowsSaves, RefuseANameThatWouldNotBeThatFiles) {
  const TempFolder folder;
  for (const char* name : {"model:v1", "model.", "model ", "what?"})
    EXPECT_TRUE(Fails(SaveFloats(folder / name, {1}), Code::kInvalidArgument, {"not allow"}));
  EXPECT_TRUE(Fails(SaveFloats(folder / ".", {1}), Code::kUnavailable, {"Is a directory"}));
  EXPECT_TRUE(folder.List().empty());
  ASSERT_OK(SaveFloats("NUL", {1}));
}

TEST(WindowsCInterface, TakesALongPathInUtf8AndGivesKeysInUtf16) {
  const TempFolder folder;
  std::string path = folder / "模型";
  while (path.size() < 900) path += "/" + std::string(100, 'x') + "😀";
  Vocab vocab;
  vocab.Add("\U0001d15e", 7);
  ASSERT_OK(SaveCombineVocabKernel<float>(kCpu, {&vocab}, path, true, false, false, nullptr));

  std::vector<c::Value> values;
  const loadcombine_spec spec = {nullptr, LOADCOMBINE_VOCAB, LOADCOMBINE_ANY, nullptr};
  ASSERT_EQ(c::Load({.path = path.c_str()}, {spec}, values), nullptr);
  const loadcombine_token& token = values[0]->tokens[0];
  EXPECT_THAT(std::vector(token.key, token.key + token.length),
              ElementsAre(0xD834, 0xDD57, 0xD834, 0xDD65));

  // TempFolder cannot remove so long a path.
  DeleteFileW(ExtendedPath(path).c_str());
  for (fs::path up = fs::path(path).parent_path(); up != folder.path(); up = up.parent_path())
    ASSERT_TRUE(RemoveDirectoryW(ExtendedPath(up).c_str()));
}

}  // namespace
}  // namespace loadcombine
