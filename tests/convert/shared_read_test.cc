// Ranks that read once and exchange the bytes. tests/distributed does so with real collectives.
#include <future>

#include "loadcombine/convert/open.h"
#include "tests/support/archives.h"
#include "tests/support/local_ranks.h"
#include "tests/support/remote_tree.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

class SharedReading : public testing::Test {
 protected:
  static constexpr std::int64_t kRows = 600, kColumns = 1000;
  static constexpr SharingLimits kSmallSegments{100'000};

  // The columns from `begin` up to `end` of the matrix.
  std::string Columns(std::size_t begin, std::size_t end) const {
    std::string bytes;
    for (std::size_t row = 0; row < kRows; ++row)
      bytes += matrix_.substr(row * kColumns + begin, end - begin);
    return bytes;
  }

  std::string Plain() const { return folder_.Write("plain", records_); }

  std::string Indexed() const {
    const Loaded loaded = Load(Model{{{OpenMemory(records_)}}}).value();
    return folder_.Write("indexed",
                         SaveToMemory(RefsTo(loaded.values), {.index = Index()}).value());
  }

  // Its one array, "0", is the matrix. In Fortran's order the payload is a derived one.
  std::string Npz(bool is_fortran) const {
    std::string header = Cat("{'descr': '|u1', 'fortran_order': ", is_fortran ? "True" : "False",
                             ", 'shape': (", kRows, ", ", kColumns, "), }");
    header.resize(117, ' ');
    std::string elements = is_fortran ? "" : matrix_;
    for (std::size_t i = 0; is_fortran && i < kColumns; ++i) elements += Columns(i, i + 1);
    const std::string npy = "\x93NUMPY\x01\x00\x76\x00"s + header + "\n" + elements;
    return folder_.Write(is_fortran ? "f.npz" : "c.npz",
                         Pack(Packer::kStoredZip, {{"0.npy", npy}}));
  }

  static LoadOptions ShardOf(int rank, int ranks, int axis) {
    return {.selection = {.only = {{"0"}}, .sharding = {rank, ranks, {{"0", axis}}}}};
  }

  // Every rank loads on a thread of its own, while this one exchanges the segments.
  std::vector<Loaded> LoadTogether(const std::string& path, const std::vector<LoadOptions>& options,
                                   const std::vector<RankWants>& roles = {}) {
    std::vector<Demand> demands;
    demands.reserve(options.size());
    for (const LoadOptions& each : options)
      demands.push_back(DemandOfLoad(OpenAnyModel(path, {}, store_).value(), each).value());
    const LocalRanks ranks = ShareAmong(demands, kSmallSegments, roles).value();
    plan_ = ranks[0]->plan();

    std::vector<std::future<absl::StatusOr<Loaded>>> loads;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      ranks[i]->SetLoading(true);
      loads.push_back(std::async(std::launch::async, [&, i] {
        absl::StatusOr<Loaded> loaded = Load(ranks[i]->model(), options[i]);
        ranks[i]->SetLoading(false);
        return loaded;
      }));
    }
    const absl::Status exchanged = ExchangeSegments(ranks);
    EXPECT_EQ(exchanged, absl::OkStatus());
    for (std::size_t i = 0; !exchanged.ok() && i < ranks.size(); ++i) ranks[i]->Stop();

    std::vector<Loaded> results;
    results.reserve(loads.size());
    for (auto& load : loads) results.push_back(load.get().value());
    return results;
  }

  static std::string FirstPayload(const Loaded& loaded) {
    return PayloadOf(std::get<DenseTensor>(loaded.values[0]));
  }

  std::mt19937_64 random_{7};
  const std::string matrix_ = RandomBytes(random_, kRows* kColumns);
  const std::string records_ = DenseRecord(DataType::kUInt8, {kRows, kColumns}, matrix_) +
                               VocabRecord({{"a", 0}}) + DenseRecord(DataType::kInt8, {0}, "") +
                               DenseRecord(DataType::kFloat32, {1}, BytesOf<float>({2}), {{0, 1}});
  TempFolder folder_;
  CountingRemoteTree store_;
  SharingPlan plan_;
};

TEST_F(SharedReading, FourRanksGetTheWholeModelAndTheStoreSendsItOnce) {
  for (const std::string& path : {Plain(), Indexed()}) {
    store_.counts().bytes = 0;
    for (const Loaded& loaded : LoadTogether(path, std::vector<LoadOptions>(4)))
      EXPECT_TRUE(SaveToMemory(RefsTo(loaded.values)).value() == records_);
    EXPECT_LT(store_.counts().bytes, records_.size() * 3 / 2) << "with each rank's headers";
  }
}

TEST_F(SharedReading, ColumnsAreSharedInEveryKindOfFile) {
  for (const std::string& path : {Plain(), Indexed(), Npz(false), Npz(true)}) {
    for (const bool verifies_all : {false, true}) {
      std::vector<LoadOptions> options = {ShardOf(0, 2, 1), ShardOf(1, 2, 1)};
      options[0].verify_mapped = verifies_all;
      const std::vector<Loaded> loaded = LoadTogether(path, options);
      EXPECT_FALSE(plan_.segments.empty()) << path;
      EXPECT_TRUE(FirstPayload(loaded[0]) == Columns(0, kColumns / 2)) << path;
      EXPECT_TRUE(FirstPayload(loaded[1]) == Columns(kColumns / 2, kColumns)) << path;
    }
  }
}

TEST_F(SharedReading, RowsAreSharedOnlyIfOneRankHashesOrTheFilesMayDiffer) {
  const std::vector<std::vector<RankWants>> roles = {
      {}, {{}, {.hashes = true}}, {{.copy = 0}, {.copy = 1}}};
  for (std::size_t kind = 0; kind < roles.size(); ++kind) {
    const auto loaded = LoadTogether(Plain(), {ShardOf(0, 2, 0), ShardOf(1, 2, 0)}, roles[kind]);
    EXPECT_TRUE(FirstPayload(loaded[0]) + FirstPayload(loaded[1]) == matrix_);
    EXPECT_EQ(plan_.segments.empty(), kind == 0);
    const std::vector<std::size_t> readers =
        kind == 1 ? std::vector<std::size_t>{1} : std::vector<std::size_t>{0, 1};
    for (const Segment& segment : plan_.segments) EXPECT_EQ(segment.readers, readers);
  }
}

TEST_F(SharedReading, RanksMayWantDifferentThings) {
  const std::vector<Loaded> loaded =
      LoadTogether(Indexed(), {{.check_sums = false},
                               ShardOf(1, 3, 0),
                               ShardOf(1, 3, 0),
                               {.selection = {.only = {{"3"}}}, .dtype = DataType::kFloat64}});
  EXPECT_TRUE(FirstPayload(loaded[0]) == matrix_);
  EXPECT_TRUE(FirstPayload(loaded[1]) == matrix_.substr(matrix_.size() / 3, matrix_.size() / 3));
  EXPECT_EQ(FirstPayload(loaded[3]), BytesOf<double>({2}));
}

TEST_F(SharedReading, AStreamHasBatches) {
  const Demand demand = DemandOfStream(OpenModel(Plain()).value(), {}).value();
  const LocalRanks ranks = ShareAmong({demand, demand}, {100'000, 1000}).value();
  ASSERT_OK(ExchangeSegments(ranks));
  ASSERT_EQ(ranks[1]->plan().batches.size(), 2);

  // The second time the segments have been freed, and the rank reads its own file.
  for (int pass = 0; pass < 2; ++pass) {
    std::string stored;
    for (std::size_t batch = 0; batch < 2; ++batch) {
      const Loaded loaded = LoadRecords(ranks[1]->RecordsOfBatch(batch)).value();
      stored += SaveToMemory(RefsTo(loaded.values)).value();
    }
    EXPECT_TRUE(stored == records_);
  }
}

TEST_F(SharedReading, FillsTheCallersTensors) {
  const Model model = OpenModel(Plain()).value();
  std::vector<std::int16_t> wide(matrix_.size());
  double number = 0;
  const std::vector<TargetTensor> targets = {
      {"0", DataType::kInt16, {kRows, kColumns}, wide.data()},
      {"3", DataType::kFloat64, {1}, &number}};
  const LoadIntoOptions options{.strict = false};
  const Demand demand = DemandOfLoadInto(model, targets, options).value();
  const LocalRanks ranks = ShareAmong({demand, demand}, kSmallSegments).value();
  ASSERT_OK(ExchangeSegments(ranks));
  ASSERT_OK(LoadInto(ranks[1]->model(), targets, options));
  EXPECT_EQ(number, 2);
  EXPECT_TRUE(std::ranges::equal(wide, matrix_, {}, {},
                                 [](char byte) { return static_cast<unsigned char>(byte); }));
  EXPECT_FALSE(DemandOfLoadInto(model, targets, {.strict = true}).ok());
  EXPECT_FALSE(DemandOfLoadInto(model, targets, {.load = {.selection = {.only = {{"x"}}}}}).ok());
}

TEST_F(SharedReading, WhatALoadWouldRefuseIsRefusedBeforeAnyExchange) {
  const Model model = OpenModel(Plain()).value();
  const Model cut{{{OwnMemory(records_.substr(0, 100))}}};
  for (const auto demand_of : {DemandOfLoad, DemandOfStream}) {
    EXPECT_TRUE(Fails(demand_of(model, {.selection = {.only = {{"x"}}}}), Code::kNotFound));
    EXPECT_TRUE(Fails(demand_of(model, {.dtype = DataType::kFloat16, .keep_dtype = {"x"}}),
                      Code::kNotFound));
    EXPECT_FALSE(demand_of(model, {.dtype = DataType::kInt8}).ok());
    EXPECT_FALSE(demand_of(model, ShardOf(2, 2, 0)).ok());
    EXPECT_FALSE(demand_of(model, ShardOf(0, 2, 5)).ok());
    EXPECT_FALSE(demand_of(cut, {}).ok());
  }

  const Demand demand = DemandOfLoad(model, {}).value();
  for (const Want& want : {Want{.record = 4}, Want{.record = 0, .end = matrix_.size() + 1}}) {
    const std::vector<RankWants> ranks = {{{want}}};
    EXPECT_TRUE(Fails(PlanSharing(demand.list.records, ranks, kSmallSegments),
                      Code::kInvalidArgument, {"does not have"}));
  }
}

TEST_F(SharedReading, StoppingEndsALoadThatWaits) {
  const Demand demand = DemandOfLoad(OpenModel(Plain()).value(), {}).value();
  const std::shared_ptr<SharedRead> rank = ShareAmong({demand, demand}, kSmallSegments).value()[0];
  auto load = std::async(std::launch::async, [&] { return Load(rank->model()); });
  EXPECT_EQ(load.wait_for(std::chrono::milliseconds(30)), std::future_status::timeout);
  rank->Stop();
  EXPECT_TRUE(Fails(load.get(), Code::kCancelled));
  EXPECT_TRUE(rank->WaitForRoom(0, {}));
  EXPECT_TRUE(Fails(rank->ReadSegment(0), Code::kCancelled));
  EXPECT_TRUE(Fails(rank->Reserve(0), Code::kCancelled));
}

TEST_F(SharedReading, DigestsTellWhatIsKnownToBeTheSame) {
  const auto digests = [](const absl::StatusOr<Model>& model) {
    return DigestsOf(DemandOfLoad(model.value(), {}).value()).value();
  };
  const std::string path = Plain();
  const ModelDigests plain = digests(OpenModel(path));
  EXPECT_EQ(plain.checksums, std::nullopt);
  EXPECT_EQ(plain.stamps, digests(OpenModel(path)).stamps);
  EXPECT_NE(plain.stamps, digests(OpenModel(folder_.Write("copy", records_))).stamps);
  EXPECT_EQ(plain.layout, digests(OpenModel(path, {}, store_)).layout);
  EXPECT_EQ(digests(OpenModel(OpenMemory(records_))).stamps, std::nullopt);
  EXPECT_NE(digests(OpenModel(Indexed())).checksums, std::nullopt);

  const std::string tar = folder_.Write("m.tar", Pack(Packer::kTarGz, {{"m.pdiparams", records_}}));
  EXPECT_NE(digests(OpenAnyModel(tar)).stamps, plain.stamps);
  const ModelDigests rows = digests(OpenAnyModel(Npz(false)));
  EXPECT_NE(rows.checksums, std::nullopt);
  EXPECT_NE(rows.checksums, digests(OpenAnyModel(Npz(true))).checksums);
}

}  // namespace
}  // namespace loadcombine
