// Loads beside other loads, saves, forks and writers. These also run under ThreadSanitizer.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <thread>

#include "tests/support/copying.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

long ResidentBytes() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

long HeapBytes() {
#if __GLIBC_PREREQ(2, 33)
  return static_cast<long>(mallinfo2().uordblks);
#else
  return mallinfo().uordblks;
#endif
}

class Concurrency : public testing::Test {
 protected:
  static std::string FileOf(char filling, std::int64_t bytes = 5 << 20) {
    return FloatRecord({1, 2}) +
           DenseRecord(DataType::kInt8, {bytes}, std::string(bytes, filling)) +
           VocabRecord({{"one", 1}});
  }
  static std::string Stored(const Loaded& loaded) {
    return SaveToMemory(RefsTo(loaded.values)).value();
  }

  const TempFolder folder_;
  const std::string file_ = FileOf('a');
  const std::string path_ = folder_.Write("w", file_);
};

TEST_F(Concurrency, ManyLoadsInEveryModeShareAModelAndFreeEachOthersTensors) {
  const std::string large = FileOf('b', 17 << 20);
  const Loaded plain = Load(Model{{{OpenMemory(large)}}}).value();
  ASSERT_OK(Save(RefsTo(plain.values), path_, {.sync = false, .index = Index()}));
  const Model shared = OpenModel(path_).value();
  std::mutex mutex;
  std::vector<Value> orphans;
  OnThreads(8, [&](int thread) {
    for (int round = 0; round < 3; ++round) {
      const LoadOptions options{.mode = static_cast<LoadMode>((thread + round) % 4), .threads = 3};
      Loaded loaded = (thread % 2 == 0 ? Load(shared, options) : Load(path_, options)).value();
      EXPECT_TRUE(Stored(loaded) == large);
      std::vector<Value> others = {loaded.values[round]};
      const std::lock_guard lock(mutex);
      orphans.swap(others);
    }
    ASSERT_OK(Verify(shared));
  });
}

TEST_F(Concurrency, LoadsAndStreamsShareTheReadAheadOfARemoteSourceThatFailsAtTimes) {
  struct FlakySource final : ByteSource {
    explicit FlakySource(const std::shared_ptr<ByteSource>& file) : ByteSource("flaky", file) {}
    std::optional<std::uint64_t> size() const override { return upstream().size(); }
    absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (out.size() > 1 << 20 && ++reads % 7 == 0) return absl::UnavailableError("no answer");
      return upstream().Read(offset, out);
    }
    bool is_remote() const override { return true; }
    std::atomic<int> reads = 0;
  };
  const Model model = OpenModel(std::make_shared<FlakySource>(OpenMemory(file_))).value();
  std::atomic<int> whole = 0;
  OnThreads(4, [&](int thread) {
    for (int round = 0; round < 6; ++round) {
      ValueStream left = ValueStream::Open(model, {}, thread << 22).value();
      const absl::StatusOr<Loaded> loaded = Load(model);
      if (loaded.ok()) {
        whole += Stored(*loaded) == file_ ? 1 : -100;
      } else {
        EXPECT_TRUE(Fails(loaded, Code::kUnavailable, {"flaky", "no answer"}));
      }
    }
  });
  EXPECT_GT(whole, 0);
}

TEST_F(Concurrency, StreamsShareAModelAndAreLeftAtAnyPoint) {
  const Model model = OpenModel(path_).value();
  OnThreads(4, [&](int taken) {
    for (const std::uint64_t buffer : {0, 100, 16 << 20}) {
      ValueStream stream = ValueStream::Open(model, {.threads = 2}, buffer).value();
      std::vector<Value> values;
      while (std::ssize(values) < taken) {
        std::optional<StreamedValue> next = stream.Next().value();
        if (!next) FAIL() << "the stream ended early";
        values.push_back(std::move(next->value));
      }
      EXPECT_TRUE(taken == 0 || file_.starts_with(SaveToMemory(RefsTo(values)).value()));
    }
  });
}

TEST_F(Concurrency, ManyKernelsCastAtOnce) {
  const std::string ones = FloatRecord(std::vector<float>(1 << 20, 1));
  const std::string halves = BytesOf(std::vector<std::uint16_t>(1 << 20, 0x3c00));
  OnThreads(5, [&](int thread) {
    std::vector<RawTensor> out = OutputsFor("d");
    ASSERT_OK(LoadVia(kRoutes.at(thread), ones, out, /*fp16=*/true));
    EXPECT_TRUE(PayloadOf(*out[0].Get<DenseTensor>()) == halves);
  });
}

TEST_F(Concurrency, LoadsBesideSavesToTheSameFileSeeOneWholeVersion) {
  const std::array<std::string, 2> versions = {FileOf('a', 1 << 20), FileOf('b', 1 << 20)};
  folder_.Write("w", versions[0]);
  OnThreads(6, [&](int thread) {
    const Loaded own = Load(Model{{{OpenMemory(versions[thread % 2])}}}).value();
    for (int round = 0; round < 20; ++round) {
      if (thread < 4) {
        ASSERT_OK(Save(RefsTo(own.values), path_, {.sync = false}));
      } else if (const auto loaded = Load(path_); loaded.ok()) {
        EXPECT_TRUE(Stored(*loaded) == versions[0] || Stored(*loaded) == versions[1]);
      } else {
        EXPECT_TRUE(Fails(loaded, Code::kUnavailable, {"changed"}));
      }
    }
  });
  EXPECT_THAT(folder_.List(), testing::ElementsAre("w"));
}

TEST_F(Concurrency, AFileThatChangesAtAnyPointGivesItsOldContentOrAnError) {
  const std::string other = FileOf('b');
  const auto rewrite = [&] { std::fstream(path_) << other; };
  const std::vector<std::function<void()>> harmful = {
      [&] { fs::resize_file(path_, 100); }, [&] { folder_.Write("w", other); }, rewrite,
      [&] {
        const fs::file_time_type time = fs::last_write_time(path_);
        rewrite();
        fs::last_write_time(path_, time);
      }};
  const std::vector<std::function<void()>> harmless = {
      [&] { fs::rename(folder_.Write("new", other), path_); },
      [&] { fs::rename(path_, folder_ / "moved"); }, [&] { fs::remove(path_); },
      [&] { fs::permissions(path_, fs::perms::owner_all); }};
  const auto load_while = [&](const std::function<void()>& change, LoadMode mode, int point) {
    fs::remove(path_);
    folder_.Write("w", file_);
    const auto at_point = [&](const Progress&) {
      if (point-- == 0) change();
      return true;
    };
    return Load(path_, {.mode = mode, .threads = 1, .progress = at_point});
  };
  for (const LoadMode mode : {LoadMode::kAuto, LoadMode::kDirect}) {
    for (const int point : {0, 1, 3}) {
      for (const auto& change : harmful) {
        EXPECT_TRUE(Fails(load_while(change, mode, point), Code::kUnavailable, {"changed"}));
      }
      for (const auto& change : harmless) {
        EXPECT_TRUE(Stored(load_while(change, mode, point).value()) == file_);
      }
    }
  }
}

TEST_F(Concurrency, CancellingAtAnyPointLeavesNothingRunning) {
  const long descriptors = OpenDescriptors();
  for (const LoadMode mode : {LoadMode::kCopy, LoadMode::kDirect}) {
    for (int point = 0, left = -1; left < 0; ++point) {
      left = point;
      const auto go_on = [&](const Progress&) { return left-- > 0; };
      const Code code =
          Load(path_, {.mode = mode, .threads = 3, .progress = go_on}).status().code();
      EXPECT_EQ(code, left < 0 ? Code::kCancelled : Code::kOk);
      EXPECT_EQ(OpenDescriptors(), descriptors);
    }
  }
}

TEST_F(Concurrency, WritesOnAnyNumberOfThreadsGiveTheSameFileAndCanBeCancelled) {
  // Small integers are exact in float16, where 1024 + n has the bits 0x6400 + n.
  std::string floats = FloatRecord({});
  std::string halves = DenseRecord(DataType::kFloat16, {0}, "");
  for (const std::int64_t size : {1, 8192, 100'001, 3, 16'385}) {
    std::vector<float> values = {1e9};
    std::vector<std::uint16_t> bits = {0x7c00};
    for (int i = 1; i < size; ++i) {
      values.push_back(static_cast<float>(1024 + i % 1021));
      bits.push_back(0x6400 + i % 1021);
    }
    floats += FloatRecord(values);
    halves += DenseRecord(DataType::kFloat16, {size}, BytesOf(bits));
  }
  const std::string rest = DenseRecord(DataType::kInt8, {70'001}, std::string(70'001, 'a')) +
                           VocabRecord({{"one", 1}}) + DenseRecord(DataType::kInt8, {0}, "");
  const auto in_memory = OwnMemory(floats + rest);
  ASSERT_OK(Save(RefsTo(Load(Model{{{in_memory}}}).value().values), path_,
                 {.sync = false, .index = Index()}));

  OnThreads(4, [&](int thread) {
    const std::vector<Record> records =
        BuildIndex({{{thread % 2 == 0 ? in_memory : OpenFile(path_).value()}}}).value();
    const std::thread::id caller = std::this_thread::get_id();
    for (int point = 0, left = -1; left < 0; point += 3) {
      left = point;
      const auto go_on = [&](const Progress&) {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        return left-- > 0;
      };
      StringSink sink;
      ThreadedCopy copy(records, DataType::kFloat16, sink);
      const absl::Status status = copy.Run(1 + thread, go_on);
      ASSERT_EQ(status.code(), left < 0 ? Code::kCancelled : Code::kOk);
      if (!status.ok()) continue;
      EXPECT_TRUE(Stored(Load(Model{{{OpenMemory(sink.file)}}}).value()) == halves + rest);
      EXPECT_THAT(copy.overflows(), testing::ElementsAre(0, 1, 1, 1, 1, 1, 0, 0, 0));
    }
  });
}

TEST_F(Concurrency, WhateverASourceThrowsOnAWorkerBecomesAnError) {
  struct Throwing : ByteSource {
    explicit Throwing(const std::string& file) : ByteSource("throwing"), inner(OpenMemory(file)) {}
    std::optional<std::uint64_t> size() const override { return inner->size(); }
    absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
      if (out.size() > 100'000) throw 7;
      return inner->Read(offset, out);
    }
    std::shared_ptr<ByteSource> inner;
  };
  EXPECT_TRUE(Fails(Load(Model{{{std::make_shared<Throwing>(file_)}}}, {.threads = 4}),
                    Code::kUnknown, {"threw"}));
}

// The sanitizers' own locks and quarantines are not fork-safe, and make memory grow.
class Process : public Concurrency {
 protected:
  void SetUp() override {
    if (kIsSanitized) GTEST_SKIP() << "not under a sanitizer";
  }
};

TEST_F(Process, ForkedInTheMiddleOfLoadsCanLoadAndSoCanItsParent) {
  SKIP_IF_EMULATED("the emulator aborts if such a child starts a thread");
  const Loaded inherited = Load(path_).value();
  const std::jthread busy([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      EXPECT_TRUE(Stored(Load(path_, {.mode = i % 2 == 0 ? LoadMode::kDirect : LoadMode::kCopy,
                                      .threads = 3})
                             .value()) == file_);
    }
  });
  for (int i = 0; i < 30; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const auto loaded = Load(path_, {.mode = static_cast<LoadMode>(i % 4), .threads = 3});
      _exit(loaded.ok() && Stored(*loaded) == file_ && Stored(inherited) == file_ ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST_F(Process, StaysFlatOverTenThousandLoads) {
  const std::string small = FileOf('a', 100'000);
  const std::string good = folder_.Write("good", small);
  const std::string cut = folder_.Write("cut", small.substr(0, 50'000));
  const auto load_many = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const std::string& path = i % 101 == 0 ? path_ : i % 7 == 0 ? cut : good;
      ASSERT_EQ(Load(path, {.mode = static_cast<LoadMode>(i % 4)}).ok(), path != cut);
    }
  };
  load_many(1000);
  const long descriptors = OpenDescriptors();
  const long heap = HeapBytes();
  const long resident = ResidentBytes();
  load_many(10'000);
  EXPECT_EQ(OpenDescriptors(), descriptors);
  EXPECT_LT(HeapBytes() - heap, 10'000 * 16) << "the least that one block for each load would take";
  SKIP_IF_EMULATED("the resident size would include the emulator's own");
  EXPECT_LT(ResidentBytes() - resident, 16 << 20);
}

TEST_F(Process, ThatKeepsOneSmallTensorGivesTheRestBack) {
  const std::string path = folder_.Write("large", FileOf('a', 200 << 20));
  const long before = ResidentBytes();
  const Value kept = Load(path).value().values[0];
  EXPECT_LT(ResidentBytes() - before, 8 << 20);
  EXPECT_EQ(PayloadOf(std::get<DenseTensor>(kept)), BytesOf<float>({1, 2}));
}

}  // namespace
}  // namespace loadcombine
