// Every way of saving, under every fault and killed at every step.
#include <absl/strings/match.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "core/platform/platform.h"
#include "loadcombine/convert/convert.h"
#include "serialize/io/atomic_file.h"
#include "tests/faults/fault_loop.h"
#include "tests/support/copying.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Makes the library do without unnamed files, as on NFS.
constexpr const char* kNoUnnamedFiles = ",access,";
constexpr auto kGroupMayWrite =
    fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;

constexpr std::array kFileOfEachFormat = {"w.pdiparams", "w.safetensors", "w.pdparams"};

class SaveSite {
 protected:
  SaveSite() { vocab_.Add("one", 1); }

  // Every name in the folder, and what the files hold.
  std::string Contents() const {
    std::set<std::string> entries;
    for (const auto& entry : fs::recursive_directory_iterator(folder_.path())) {
      const std::string name = entry.path().lexically_relative(folder_.path());
      entries.insert(name + (entry.is_symlink()     ? "@"
                             : entry.is_directory() ? "/"
                                                    : "=" + folder_.Read(name)));
    }
    std::string contents;
    for (const std::string& entry : entries) contents += entry + ";";
    return contents;
  }

  void Clear() const {
    for (const std::string& name : folder_.List()) fs::remove_all(folder_ / name);
  }

  // Through a link, onto a file with a mode that the umask would change.
  Job Replacing(const std::string& expected,
                const std::function<absl::Status(const std::string&)>& save) const {
    const auto reset = [this] {
      Clear();
      fs::permissions(folder_.Write("real", "old"), kGroupMayWrite);
      fs::create_symlink("real", folder_ / "link");
    };
    reset();
    const auto collect = [=, this] {
      const bool kept_mode = fs::status(folder_ / "real").permissions() == kGroupMayWrite;
      std::string contents = Contents() + (kept_mode ? "" : " in another mode");
      reset();
      return contents;
    };
    const std::string saved = "link@;real=" + expected + ";";
    return {[save, path = folder_ / "link"] { return save(path); },
            collect,
            saved,
            {"link@;real=old;", saved}};
  }

  Job ReplacingByKernel() const {
    return Replacing(stored_, [this](const std::string& path) {
      return SaveCombineExtendedKernel<float>(kCpu, inputs_, path, true, false, false, nullptr);
    });
  }

  Job CreatingInNewFolders() const {
    const auto run = [this, path = folder_ / "a/b/w"] {
      return SaveCombineExtendedKernel<float>(kCpu, inputs_, path, false, false, false, nullptr);
    };
    const auto collect = [this] {
      std::string contents = Contents();
      Clear();
      return contents;
    };
    const std::string saved = "a/;a/b/;a/b/w=" + stored_ + ";";
    return {run, collect, saved, {"", saved}};
  }

  // A failure must keep the old file, unless it says that the new one is written.
  Job ReplacingInFormat(const std::string& name) const {
    const fs::path path = folder_ / name;
    const SaveOptions options{.index = Index{{"w"}}};
    const ValueRef value = tensor_.Get<DenseTensor>();
    const auto is_written = std::make_shared<bool>(false);
    const auto run = [=] {
      absl::Status status = SaveAnyFormat({&value, 1}, path, options);
      *is_written = absl::StrContains(status.message(), "the file is written");
      return status;
    };
    const auto collect = [=, this] {
      std::string contents = Contents();
      folder_.Write(name, "old");
      return std::exchange(*is_written, false) ? "written, " + contents : contents;
    };
    Clear();
    EXPECT_TRUE(run().ok());
    const std::string saved = collect();
    EXPECT_NE(saved.find(BytesOf(floats_)), std::string::npos);
    return {run, collect, saved, {name + "=old;", "written, " + saved}};
  }

  static RawTensor Boxed(const DenseTensor& tensor) {
    RawTensor raw;
    *raw.GetMutable<DenseTensor>() = tensor;
    return raw;
  }

  const TempFolder folder_;
  const std::vector<float> floats_ = std::vector<float>(200'000, 1.5);
  const RawTensor tensor_ = Boxed(FloatTensor(floats_));
  Vocab vocab_;
  const std::vector<const ExtendedTensor*> inputs_ = {&tensor_, &vocab_};
  const std::string stored_ = FloatRecord(floats_) + VocabRecord({{"one", 1}});
};

class Saving : public testing::TestWithParam<Fault>, protected SaveSite {};

INSTANTIATE_TEST_SUITE_P(Faults, Saving,
                         testing::Values(kFailedWrite, kFailedFileCall, kFailedAllocation,
                                         kShortTransfer, kInterruption, kRefusal));

TEST_P(Saving, OverAnOldFile) {
  RunFaultLoop(ReplacingByKernel(), GetParam());
  RunFaultLoop(ReplacingByKernel(), GetParam(), kNoUnnamedFiles);
}

TEST_P(Saving, IntoNewFoldersWithoutOverwriting) {
  RunFaultLoop(CreatingInNewFolders(), GetParam());
  RunFaultLoop(CreatingInNewFolders(), GetParam(), kNoUnnamedFiles);
}

TEST_P(Saving, InEachFormat) {
  for (const char* name : kFileOfEachFormat) RunFaultLoop(ReplacingInFormat(name), GetParam());
}

TEST_P(Saving, ToMemory) {
  RawTensor out;
  const std::string no_path;
  const auto run = [&] {
    return SaveCombineExtendedKernel<float>(kCpu, inputs_, no_path, true, false, true, &out);
  };
  const auto collect = [&] {
    return out.empty() ? "" : *std::exchange(out, {}).Get<std::string>();
  };
  RunFaultLoop({run, collect, stored_}, GetParam());
}

TEST_P(Saving, ConvertingToAnIndexedFile) {
  const TempFolder elsewhere;
  const Model model{{{OpenFile(elsewhere.Write("in", stored_)).value()}}};
  const std::vector<ValueRef> values = {tensor_.Get<DenseTensor>(), &vocab_};
  const fs::path out = folder_ / "link";
  const Job job = Replacing(SaveToMemory(values, {.index = Index()}).value(),
                            [&](const std::string&) { return Convert(model, out, {}).status(); });
  RunFaultLoop(job, GetParam());
  if (GetParam().calls == kFailedWrite.calls) RunFaultLoop(job, kFailedRead);
}

class SavingOnThreads : public Saving {};

INSTANTIATE_TEST_SUITE_P(Faults, SavingOnThreads,
                         testing::Values(kFailedRead, kFailedWrite, kFailedAllocation,
                                         kFailedThread, kShortTransfer, kInterruption));

TEST_P(SavingOnThreads, WithACast) {
  constexpr std::int64_t kCount = 40'000;
  const TempFolder elsewhere;
  const std::string floats = FloatRecord(std::vector<float>(kCount, 1.5));
  const std::string in = elsewhere.Write("in", floats + floats);
  const std::vector<Record> records = BuildIndex({{{OpenFile(in).value()}}}).value();

  const std::string halves = DenseRecord(DataType::kBFloat16, {kCount},
                                         BytesOf(std::vector<std::uint16_t>(kCount, 0x3fc0)));
  const DenseTensor expected = LoadDense(halves, 1).value()[0];
  const std::vector<ValueRef> values = {&expected, &expected};

  const fs::path out = folder_ / "link";
  const std::function<bool(const Progress&)> no_callback;
  const auto save = [&](const std::string&) {
    return WithoutExceptions([&]() -> absl::Status {
      WriteProgress progress(no_callback);
      AtomicFile file(/*overwrite=*/true, /*sync=*/false, progress);
      LC_RETURN_IF_ERROR(file.Open(out));
      LC_RETURN_IF_ERROR(ThreadedCopy(records, DataType::kBFloat16, file).Run(/*threads=*/3));
      return file.Commit();
    });
  };
  RunFaultLoop(Replacing(SaveToMemory(values, {.index = Index()}).value(), save), GetParam());
}

class KilledWriter : public testing::Test, protected SaveSite {
 protected:
  // False once the job gets through.
  static bool KillAt(long step, const Job& job) {
    const pid_t child = fork();
    if (child == 0) {
      faults_arm(
          ",open,close,write,pwrite,fallocate,fsync,fchown,fchmod,fcntl,mkdir,flock,linkat,rename,",
          step, 1, kFaultKill);
      _exit(job.run().ok() ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
    return WIFSIGNALED(status);
  }
};

TEST_F(KilledWriter, LeavesTheOldFileOrTheNewAndLitterOnlyUntilTheNextSave) {
  if (!FeaturesOfPlatform().unnamed_files) GTEST_SKIP() << "there are no unnamed files";
  const Job job = ReplacingByKernel();
  int littered = 0;
  long step = 0;
  for (; KillAt(step, job); ++step) {
    EXPECT_TRUE(folder_.Read("real") == "old" || folder_.Read("real") == stored_) << step;
    littered += folder_.List().size() > 2 ? 1 : 0;
    ASSERT_OK(job.run());
    EXPECT_TRUE(job.collect() == job.on_success) << step;
  }
  EXPECT_EQ(littered, 1) << "only between the link and the rename";
  std::cout << "faults tried: " << step << '\n';
}

TEST_F(KilledWriter, WithoutUnnamedFilesLeavesTheOldFileOrTheNew) {
  const Job job = ReplacingByKernel();
  faults_refuse(kNoUnnamedFiles, ENOTSUP);
  long step = 0;
  for (; KillAt(step, job); ++step) {
    EXPECT_TRUE(folder_.Read("real") == "old" || folder_.Read("real") == stored_) << step;
    job.collect();
  }
  faults_disarm();
  EXPECT_GT(step, 5);
}

TEST_F(KilledWriter, InEachFormatLeavesTheOldFileOrTheNew) {
  for (const std::string name : kFileOfEachFormat) {
    const Job job = ReplacingInFormat(name);
    long step = 0;
    for (; KillAt(step, job); ++step) {
      const std::string left = folder_.Read(name);
      EXPECT_TRUE(left == "old" || job.on_success.ends_with("=" + left + ";")) << name << step;
      folder_.Write(name, "old");
    }
    EXPECT_GT(step, 5);
  }
}

TEST_F(KilledWriter, OfANewFileLeavesNoneOrAll) {
  if (!FeaturesOfPlatform().unnamed_files) GTEST_SKIP() << "there are no unnamed files";
  const Job job = CreatingInNewFolders();
  long step = 0;
  for (; KillAt(step, job); ++step) {
    const std::string left = job.collect();
    EXPECT_TRUE(job.on_failure.contains(left) || left == "a/;" || left == "a/;a/b/;") << step;
  }
  EXPECT_GT(step, 10);
  std::cout << "faults tried: " << step << '\n';
}

class Writer : public testing::Test, protected SaveSite {};

TEST_F(Writer, HasSyncedTheFileAndEveryNewNameWhenItReturns) {
  const Job job = CreatingInNewFolders();
  faults_arm(",fsync,", 0, 100, kFaultNothing);
  const absl::Status status = job.run();
  EXPECT_EQ(faults_disarm(), 4) << "w, and the folders that hold w, b and a";
  ASSERT_OK(status);
}

TEST_F(Writer, SyncsEachFormatAndRespectsWriteProtection) {
  for (const std::string name : kFileOfEachFormat) {
    const Job job = ReplacingInFormat(name);
    faults_refuse(",faccessat,", EACCES);
    const absl::Status refused = job.run();
    faults_disarm();
    EXPECT_TRUE(Fails(refused, Code::kUnavailable, {"Permission denied"}));
    EXPECT_EQ(job.collect(), name + "=old;");

    faults_arm(",fsync,", 0, 100, kFaultNothing);
    const absl::Status status = job.run();
    EXPECT_EQ(faults_disarm(), 2) << name << " and its folder";
    ASSERT_OK(status);
  }
}

// Linux reports a failed write to only the first call that waits for it, which may not be the sync.
TEST_F(Writer, ReportsAnErrorFromAWaitForTheDiskButNotARefusal) {
  if (!FeaturesOfPlatform().unnamed_files) GTEST_SKIP() << "this is not the Linux back end";
  const std::vector<ValueRef> values(8, tensor_.Get<DenseTensor>());
  const std::string path = folder_.Write("w", "old");
  const auto save_with = [&](int error) {
    faults_refuse(",sync_file_range,", error);
    absl::Status status = Save(values, path);
    faults_disarm();
    return status;
  };
  EXPECT_TRUE(Fails(save_with(EIO), Code::kUnavailable, {"Input/output error"}));
  EXPECT_EQ(Contents(), "w=old;");
  ASSERT_OK(save_with(ENOSYS));
  EXPECT_EQ(fs::file_size(path), 8 * FloatRecord(floats_).size());
}

TEST_F(Writer, TreatsAWriteOfNothingAsAFullDisk) {
  const Job job = ReplacingByKernel();
  faults_arm(",write,", 0, 100, kFaultNothing);
  const absl::Status status = job.run();
  faults_disarm();
  EXPECT_TRUE(Fails(status, Code::kUnavailable, {"No space left"}));
  EXPECT_EQ(job.collect(), "link@;real=old;");
}

}  // namespace
}  // namespace loadcombine
