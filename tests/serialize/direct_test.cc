// Reads that bypass the page cache, and the choice between those and ordinary ones.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "core/platform/platform.h"
#include "serialize/io/direct_reader.h"
#include "serialize/load/strategy.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

bool MakeCold(const std::string& path) {
  const FileDescriptor file = FileDescriptor::OpenToRead(path).value();
  fsync(file.get());
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  return CountUncached(file.get(), std::array<std::uint64_t, 1>{0}) == 1;
}

// The parameter says whether io_uring may be used.
class Direct : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!FeaturesOfPlatform().direct_reads) GTEST_SKIP() << "the platform has no direct reads";
    setenv("LOADCOMBINE_IO_URING", GetParam() ? "1" : "0", 1);
    const std::string path = folder.Write("trial", "x");
    if (!DirectFile::Open(*OpenFile(path).value()) || !MakeCold(path)) {
      GTEST_SKIP() << "the temporary folder has no direct reads";
    }
    if (GetParam() && !ReadQueue().is_asynchronous())
      GTEST_SKIP() << "io_uring is absent or refused";
  }
  void TearDown() override { unsetenv("LOADCOMBINE_IO_URING"); }

  static ReadMethod Method() {
    return GetParam() ? ReadMethod::kDirectByIoUring : ReadMethod::kDirectByThreads;
  }

  std::string WriteLarge() {
    return folder.Write("large",
                        DenseRecord(DataType::kInt8, {40 << 20}, std::string(40 << 20, 7)));
  }

  TempFolder folder;
  std::mt19937_64 random{7};
};

INSTANTIATE_TEST_SUITE_P(IoUring, Direct, testing::Bool(), testing::PrintToStringParamName());

TEST_P(Direct, ReadsAnyRangeIntoAnyMemoryAndNothingBeside) {
  constexpr std::size_t kDiskBlock = kDiskBlockBytes;
  const std::string bytes = RandomBytes(random, 12 * kDiskBlock + 77);
  const std::optional<DirectFile> file =
      DirectFile::Open(*OpenFile(folder.Write("f", bytes)).value());
  const std::array<std::size_t, 6> near_edges = {
      0, 1, 64, kDiskBlock - 1, kDiskBlock, kDiskBlock + 1};
  const std::array<std::size_t, 7> sizes = {1,
                                            kDiskBlock - 1,
                                            kDiskBlock,
                                            2 * kDiskBlock - 2,
                                            3 * kDiskBlock,
                                            5 * kDiskBlock + 1,
                                            bytes.size()};
  DirectReader reader;
  for (const std::size_t shift : near_edges) {
    // More reads than a queue takes at once.
    std::vector<std::string> memories;
    std::vector<DirectRead> reads;
    for (const std::size_t offset : near_edges) {
      for (const std::size_t size : sizes) {
        std::string& memory = memories.emplace_back(16 * kDiskBlock, '.');
        const std::size_t start =
            -reinterpret_cast<std::uintptr_t>(memory.data()) % kDiskBlock + shift;
        const auto out = std::span(memory).subspan(start, std::min(size, bytes.size() - offset));
        reads.push_back({&*file, offset, std::as_writable_bytes(out)});
      }
    }
    reader.Read(reads);
    for (std::size_t i = 0; i < reads.size(); ++i) {
      const auto start = reinterpret_cast<char*>(reads[i].out.data()) - memories[i].data();
      std::string expected(16 * kDiskBlock, '.');
      expected.replace(start, reads[i].out.size(), bytes, reads[i].offset, reads[i].out.size());
      ASSERT_TRUE(reads[i].is_done && memories[i] == expected)
          << "shift " << shift << ", read " << i;
    }
  }
}

TEST_P(Direct, LeavesAReadPastTheEndUndone) {
  const auto file = DirectFile::Open(*OpenFile(folder.Write("f", std::string(5000, 'x'))).value());
  std::vector<std::byte> out(5000);
  DirectRead read{&*file, 1, out};
  DirectReader().Read({&read, 1});
  EXPECT_FALSE(read.is_done);
}

TEST_P(Direct, EveryModeGivesTheStoredValues) {
  // Whole numbers below 2048 are exact in float16.
  std::vector<std::vector<float>> tensors;
  std::vector<Value> values;
  for (const std::int64_t rows : {1, 700, 0, 3, 5000, 33, 31, 290, 1}) {
    std::vector<float>& numbers = tensors.emplace_back(rows * 257);
    for (float& number : numbers) number = static_cast<float>(random() % 2048);
    values.emplace_back(DenseTensor::FromValues({rows, 257}, numbers).value());
  }
  const auto half_of = [](float number) -> std::uint16_t {
    return number == 0 ? 0 : (std::bit_cast<std::uint32_t>(number) >> 13) - (112 << 10);
  };
  const std::array<Sharding, 3> shardings = {Sharding(), {1, 2, {{"*", 0}}}, {1, 2, {{"*", 1}}}};
  for (const Sharding& sharding : shardings) {
    std::string floats;
    std::string halves;
    const int axis = sharding.rules.empty() ? -1 : sharding.rules[0].axis.value_or(-1);
    for (const std::vector<float>& numbers : tensors) {
      for (std::size_t i = axis == 0 ? (numbers.size() / 257 + 1) / 2 * 257 : 0; i < numbers.size();
           ++i) {
        if (axis == 1 && i % 257 < 129) continue;
        const std::uint16_t half = half_of(numbers[i]);
        floats.append(reinterpret_cast<const char*>(&numbers[i]), 4);
        halves.append(reinterpret_cast<const char*>(&half), 2);
      }
    }
    for (const std::optional<Index>& index : {std::optional<Index>(), std::optional(Index())}) {
      ASSERT_OK(Save(RefsTo(values), folder / "f", {.index = index}));
      for (const LoadMode mode :
           {LoadMode::kAuto, LoadMode::kCopy, LoadMode::kDirect, LoadMode::kMap}) {
        for (const Fp16 fp16 : {Fp16::kOff, Fp16::kFloating}) {
          const Loaded loaded =
              Load(folder / "f", {.fp16 = fp16, .mode = mode, .selection = {{}, sharding}}).value();
          std::string found;
          for (const Value& value : loaded.values) {
            const auto& tensor = std::get<DenseTensor>(value);
            EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data()) % kBufferAlignment, 0);
            found += PayloadOf(tensor);
          }
          EXPECT_TRUE(found == (fp16 == Fp16::kOff ? floats : halves));
          EXPECT_EQ(loaded.report.direct_bytes > floats.size() * 9 / 10, mode == LoadMode::kDirect);
        }
      }
    }
  }
}

TEST_P(Direct, LandsAnIndexedTensorInPlaceAndChecksIt) {
  const std::vector<Value> values = {FloatTensor({1}), FloatTensor(std::vector<float>(1 << 20, 2))};
  std::string bytes = SaveToMemory(RefsTo(values), {.index = Index()}).value();
  const Loaded loaded = Load(folder.Write("f", bytes), {.mode = LoadMode::kDirect}).value();
  const auto address =
      reinterpret_cast<std::uintptr_t>(std::get<DenseTensor>(loaded.values[1]).data());
  EXPECT_EQ(address % kDiskBlockBytes, loaded.records[1].offset % kDiskBlockBytes);

  bytes[bytes.size() / 2] ^= 1;
  EXPECT_TRUE(Fails(Load(folder.Write("f", bytes), {.mode = LoadMode::kDirect}), Code::kDataLoss,
                    {"record 1", "checksum"}));
}

std::size_t UncachedMegabytes(const std::string& path) {
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t at = 1 << 19; at < std::filesystem::file_size(path); at += 1 << 20)
    offsets.push_back(at);
  return CountUncached(FileDescriptor::OpenToRead(path).value().get(), offsets);
}

constexpr std::string_view kReadIntoCache = "the file is not cached, and is read into the cache";

TEST_P(Direct, OnlyTheDirectModeLeavesAFileCold) {
  SKIP_IF_EMULATED("the emulator ignores madvise");
  const std::string path = WriteLarge();
  for (const LoadMode mode :
       {LoadMode::kAuto, LoadMode::kCopy, LoadMode::kMap, LoadMode::kDirect}) {
    ASSERT_TRUE(MakeCold(path));
    const Loaded loaded = Load(path, {.mode = mode, .map_alignment = 1}).value();
    EXPECT_EQ(UncachedMegabytes(path) > 30, mode == LoadMode::kDirect);
    EXPECT_EQ(UncachedMegabytes(path) == 0, mode != LoadMode::kDirect);
    EXPECT_EQ(loaded.report.method, mode == LoadMode::kDirect ? Method() : ReadMethod::kBuffered);
    EXPECT_EQ(loaded.mapped_bytes, mode == LoadMode::kMap ? 40 << 20 : 0);
    EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(loaded.values[0])) == std::string(40 << 20, 7));
  }
}

TEST_P(Direct, ALazyMappingLeavesAFileColdAndABatchOfItIsPrefetched) {
  const std::string path = WriteLarge();
  ASSERT_TRUE(MakeCold(path));
  ASSERT_OK(Load(path, {.mode = LoadMode::kMap, .map_alignment = 1, .map_lazily = true}));
  EXPECT_GT(UncachedMegabytes(path), 30);

  const Record whole = BuildIndex(OpenModel(path).value()).value().at(0);
  const Record batch = Slice(whole, std::array{Range{20 << 20, 28 << 20}}).value();
  EXPECT_EQ(LoadRecords({batch}).value().report.reason, kReadIntoCache);
}

TEST_P(Direct, AutoGoesAroundTheCacheIfMemoryHasNoRoomForTheFile) {
  const std::optional<std::uint64_t> available = AvailableMemory();
  if (!available) GTEST_SKIP() << "the available memory is not known";
  const auto record_of = [&](std::uint64_t bytes) {
    const std::string path = folder.Write("sparse", "");
    std::filesystem::resize_file(path, bytes);
    return Record{.source = OpenFile(path).value(), .bytes = bytes, .dtype = DataType::kInt8};
  };
  const Conversion copy = Conversion::Copy(DataType::kInt8);

  // There is room for the file, but not for new tensors as well.
  const Record large = record_of(available.value_or(0) / 10 * 7);
  EXPECT_EQ(ChooseStrategy({.copied = {{&large, copy}}}, {}).reason, kReadIntoCache);
  EXPECT_EQ(ChooseStrategy({.copied = {{&large, copy}}, .allocates_on_host = true}, {}).method,
            Method());
  EXPECT_EQ(ModeForBatches({&large, 1}, 1 << 20), LoadMode::kCopy);

  const Record huge = record_of(2 * available.value_or(0));
  EXPECT_EQ(ModeForBatches({&huge, 1}, 1 << 20), LoadMode::kDirect);
  EXPECT_TRUE(
      ChooseStrategy({.mapped = {{&huge, copy}}}, {.mode = LoadMode::kMap}).prefetchers.empty());
}

TEST_P(Direct, AutoSaysWhatItFound) {
  const std::string path = WriteLarge();
  ASSERT_TRUE(MakeCold(path));
  EXPECT_EQ(Load(path).value().report.reason, kReadIntoCache);
  EXPECT_EQ(Load(path).value().report.reason, "the file is cached");
  ASSERT_TRUE(MakeCold(path));
  EXPECT_EQ(Load(path, {.threads = 1}).value().threads, 1);

  const std::string small = folder.Write("small", FloatRecord(std::vector<float>(1 << 20)));
  ASSERT_TRUE(MakeCold(small));
  EXPECT_EQ(Load(small).value().report.reason, "the load is small");
}

TEST_P(Direct, AutoSeesThatAnotherUsersFileIsNotCached) {
  SKIP_IF_EMULATED("the emulator has no reads that refuse to wait");
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  const std::string path = WriteLarge();
  const Model model = OpenModel(path).value();
  ASSERT_TRUE(MakeCold(path));
  constexpr uid_t kNobody = 65534;
  ASSERT_EQ(seteuid(kNobody), 0);
  const absl::StatusOr<Loaded> loaded = Load(model);
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_EQ(loaded.value().report.reason, kReadIntoCache);
}

// A file behind a class of the caller's.
struct FileElsewhere final : ByteSource {
  explicit FileElsewhere(const std::string& path)
      : ByteSource("elsewhere"), file(OpenFile(path).value()), region(file->file_region()) {}
  std::optional<std::uint64_t> size() const override { return file->size(); }
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    return file->Read(offset, out);
  }
  std::optional<FileRegion> file_region() const override { return region; }
  std::optional<Buffer> Map() const override { return file->Map(); }
  bool is_remote() const override { return remote; }

  std::shared_ptr<ByteSource> file;
  std::optional<FileRegion> region;
  bool remote = false;
};

TEST_P(Direct, AutoReadsOverANetworkWithManyThreadsAndTheCache) {
  const std::string path = WriteLarge();
  ASSERT_TRUE(MakeCold(path));
  const auto source = std::make_shared<FileElsewhere>(path);
  source->remote = true;
  const Loaded loaded = Load(Model{{{source}}}).value();
  EXPECT_EQ(loaded.report.method, ReadMethod::kBuffered);
  EXPECT_GE(loaded.threads, 16);
}

TEST_P(Direct, AMappingOverANetworkIsReadIn) {
  const std::string path = WriteLarge();
  ASSERT_TRUE(MakeCold(path));
  const auto source = std::make_shared<FileElsewhere>(path);
  source->remote = true;
  source->region = source->file->file_region();
  const Loaded loaded =
      Load(Model{{{source}}}, {.mode = LoadMode::kMap, .map_alignment = 1}).value();
  EXPECT_EQ(loaded.mapped_bytes, 40 << 20);
  EXPECT_EQ(UncachedMegabytes(path), 0);
}

TEST_P(Direct, FallsBackToOrdinaryReads) {
  const std::string payload = RandomBytes(random, 1 << 20);
  const std::string path = folder.Write("f", DenseRecord(DataType::kInt8, {1 << 20}, payload));
  const FileDescriptor refusing = FileDescriptor::OpenToRead("/proc/self/status").value();
  const FileDescriptor too_short = FileDescriptor::OpenToRead(folder / "trial").value();
  for (const int descriptor : {refusing.get(), too_short.get()}) {
    const auto source = std::make_shared<FileElsewhere>(path);
    source->region = {descriptor, 0};
    const Loaded loaded = Load(Model{{{source}}}, {.mode = LoadMode::kDirect}).value();
    EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(loaded.values[0])) == payload);
    EXPECT_EQ(loaded.report.direct_bytes, 0);
    EXPECT_EQ(loaded.report.reason == "direct reads are refused", descriptor == refusing.get());
  }
}

}  // namespace
}  // namespace loadcombine
