// Progress, cancellation and the guards of Save, SaveAnyFormat and Convert.
#include <algorithm>
#include <set>

#include "loadcombine/convert/convert.h"
#include "loadcombine/convert/open.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

WarningHandler CollectInto(std::vector<std::string>& warnings) {
  return [&warnings](const std::string& warning) {
    warnings.push_back(warning);
    return absl::OkStatus();
  };
}

class Writing : public testing::Test {
 protected:
  using Callback = std::function<bool(const Progress&)>;
  using Write = std::function<absl::Status(const std::string& path, const Callback&)>;

  // Each with the name of a file to write.
  std::vector<std::pair<std::string, Write>> Writers() const {
    const Write save = [this](const std::string& path, const Callback& progress) {
      return Save(values_, path, {.progress = progress});
    };
    const Write save_any = [this](const std::string& path, const Callback& progress) {
      return SaveAnyFormat(values_, path, {.index = Index{{"a", "b"}}, .progress = progress});
    };
    const Write convert = [this](const std::string& path, const Callback& progress) {
      const Model model{{{OwnMemory(FloatRecord(floats_) + FloatRecord(floats_))}}};
      return Convert(model, path, {.progress = progress}).status();
    };
    return {{"plain", save},          {"indexed", save_any}, {"w.safetensors", save_any},
            {"w.pdparams", save_any}, {"copy", convert},     {"copy.safetensors", convert}};
  }

  const TempFolder folder_;
  const std::vector<float> floats_ = std::vector<float>(1'100'000, 1.5);
  const DenseTensor tensor_ = FloatTensor(floats_);
  const std::vector<ValueRef> values_ = {&tensor_, &tensor_};
};

TEST_F(Writing, ProgressRisesAndIsCompleteOnlyJustBeforeTheRename) {
  for (const auto& writer : Writers()) {
    const std::string& name = writer.first;
    std::vector<std::uint64_t> seen;
    const auto watch = [&](const Progress& progress) {
      EXPECT_EQ(progress.total, 8'800'000);
      EXPECT_EQ(folder_.Read(name), "old");
      seen.push_back(progress.done);
      return true;
    };
    ASSERT_OK(writer.second(folder_.Write(name, "old"), watch));
    EXPECT_TRUE(std::ranges::is_sorted(seen)) << name;
    EXPECT_EQ(std::ranges::count(seen, 8'800'000), 1) << name;
    EXPECT_GE(std::set(seen.begin(), seen.end()).size(), 4) << name;
    EXPECT_GT(fs::file_size(folder_ / name), 8'800'000);
  }
}

TEST_F(Writing, CancellingAtAnyReportKeepsTheOldFile) {
  for (const auto& [name, write] : Writers()) {
    const std::string path = folder_.Write(name, "old");
    int calls = 0;
    ASSERT_OK(write(path, [&](const Progress&) { return ++calls > 0; }));
    folder_.Write(name, "old");
    for (int cancel_at = 0; cancel_at < calls; ++cancel_at) {
      int call = 0;
      EXPECT_TRUE(Fails(write(path, [&](const Progress&) { return call++ < cancel_at; }),
                        Code::kCancelled));
      EXPECT_EQ(call, cancel_at + 1);
      EXPECT_EQ(folder_.Read(name), "old");
      EXPECT_THAT(folder_.List(), ElementsAre(name));
    }
    fs::remove(path);
  }
}

TEST_F(Writing, CancellingAtTheEndLeavesNoNewFolder) {
  const auto until_done = [](const Progress& progress) { return progress.done != progress.total; };
  for (const auto& [name, write] : Writers())
    EXPECT_TRUE(Fails(write(folder_ / ("a/b/" + name), until_done), Code::kCancelled));
  EXPECT_TRUE(Fails(SaveToMemory(values_, {.progress = until_done}), Code::kCancelled));
  EXPECT_TRUE(folder_.List().empty());
}

TEST_F(Writing, AnInputThatChangesKeepsTheOldOutput) {
  const std::string in = folder_.Write("in", FloatRecord(floats_));
  const auto rewrite = [&](const Progress& progress) {
    if (progress.done > 0) folder_.Write("in", FloatRecord({2}));
    return true;
  };
  const absl::Status status =
      Convert(OpenModel(in).value(), folder_.Write("out", "old"), {.progress = rewrite}).status();
  EXPECT_EQ(ErrorKindOf(status), ErrorKind::kChanged) << status;
  EXPECT_EQ(folder_.Read("out"), "old");
}

TEST_F(Writing, OnlyPaddlesKernelWritesThroughALinkIntoTheHubCache) {
  fs::create_directories(folder_ / "models--org--name/blobs");
  const std::string blob = "models--org--name/blobs/1";
  fs::create_symlink(folder_.Write(blob, "old"), folder_ / "link");
  for (const auto& [name, write] : Writers()) {
    fs::create_symlink("link", folder_ / name);
    EXPECT_TRUE(Fails(write(folder_ / name, nullptr), Code::kInvalidArgument,
                      {name + ": ", "Hugging Face cache"}));
  }
  EXPECT_EQ(folder_.Read(blob), "old");

  ASSERT_OK(
      SaveCombineKernel<float>(kCpu, {&tensor_}, folder_ / "link", true, false, false, nullptr));
  EXPECT_TRUE(folder_.Read(blob) == FloatRecord(floats_));
}

TEST_F(Writing, AnotherFormatIsAWarningUnlessItMustMatch) {
  const Model model{{{OwnMemory(FloatRecord({1}))}}};
  const std::string zip = "PK\x03\x04 and so on";
  const std::string path = folder_.Write("model.pt", zip);
  EXPECT_TRUE(Fails(Convert(model, path, {.must_match_format = true}), Code::kInvalidArgument,
                    {"would be lost"}));
  const auto stop = [](const std::string&) { return absl::AbortedError("stop"); };
  EXPECT_TRUE(Fails(Convert(model, path, {.warn = stop}), Code::kAborted));
  EXPECT_TRUE(Fails(SaveAnyFormat(values_, path, {.warn = stop}), Code::kAborted));
  EXPECT_EQ(folder_.Read("model.pt"), zip);

  std::vector<std::string> warnings;
  const Converted converted =
      Convert(model, path, {.indexed = false, .warn = CollectInto(warnings)}).value();
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("replaces an archive"), HasSubstr("this suffix")));
  EXPECT_EQ(converted.warnings, warnings);
  EXPECT_EQ(folder_.Read("model.pt"), FloatRecord({1}));
}

TEST_F(Writing, AShardAndItsIndexAreNotReplaced) {
  const DenseTensor one = FloatTensor({1});
  ASSERT_OK(SaveAnyFormat({{&one}}, folder_ / "1.safetensors", {.index = Index{{"a"}}}));
  ASSERT_OK(SaveAnyFormat({{&one}}, folder_ / "2.safetensors", {.index = Index{{"b"}}}));
  const std::string index =
      folder_.Write("index", R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})");
  const Model model = OpenAnyModel(index).value();
  EXPECT_TRUE(Fails(Convert(model, folder_ / "2.safetensors"), Code::kInvalidArgument,
                    {"one of the model's 2 files"}));
  EXPECT_TRUE(Fails(Convert(model, index), Code::kInvalidArgument, {"index of shards"}));
  ASSERT_OK(Load(OpenAnyModel(index).value()));
}

TEST_F(Writing, FilesThatTheCallerPutTogetherMayBeMergedIntoOne) {
  const std::string first = folder_.Write("first", FloatRecord({1}));
  const Model both{{{OpenFile(first).value()}, {OwnMemory(FloatRecord({2}))}}};
  EXPECT_THAT(Convert(both, first, {.indexed = false}).value().warnings,
              ElementsAre(HasSubstr("one of the files that are read")));
  EXPECT_EQ(folder_.Read("first"), FloatRecord({1}) + FloatRecord({2}));
}

}  // namespace
}  // namespace loadcombine
