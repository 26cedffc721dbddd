// Each limit from both sides, and the ways to change them.
#include "core/platform/platform.h"
#include "loadcombine/core/error.h"
#include "tests/support/program_builder.h"

namespace loadcombine {
namespace {

Limits LimitsOf(const std::string& settings) {
  Limits limits;
  EXPECT_EQ(limits.Set(settings), absl::OkStatus());
  return limits;
}

// `attempt` must just fit in `amount`.
void ExpectEdge(const std::string& name, int amount,
                const std::function<absl::Status(const Limits&)>& attempt) {
  EXPECT_EQ(attempt(LimitsOf(name + "=" + std::to_string(amount))), absl::OkStatus()) << name;
  const std::string less = std::to_string(amount - 1);
  const absl::Status refused = attempt(LimitsOf(name + "=" + less));
  EXPECT_THAT(std::string(refused.message()),
              testing::AllOf(testing::HasSubstr("the limit is " + less),
                             testing::HasSubstr(name + "=N where you set it")));
  EXPECT_EQ(ErrorKindOf(refused), ErrorKind::kOverLimit) << refused;
}

void ExpectEdgeOfLoads(const std::string& name, int amount, const std::string& file) {
  ExpectEdge(name, amount, [&](const Limits& limits) {
    return Load(Model{.parts = {{OpenMemory(file)}}, .limits = limits}).status();
  });
  ExpectEdge(name, amount, [&](const Limits& limits) {
    PipeBuffer pipe(file);
    std::istream stream(&pipe);
    return Load(Model{.parts = {{OpenStream(stream).value()}}, .limits = limits}).status();
  });
}

TEST(Limits, ApplyToLoadsAndSavesAlike) {
  const std::string one = FloatRecord({1});
  for (const auto& [name, amount, file] : std::vector<std::tuple<std::string, int, std::string>>{
           {"records", 3, one + one + one},
           {"rank", 12, DenseRecord(DataType::kInt8, Shape(12, 1), "x")},
           {"lod_levels", 300, DenseRecord(DataType::kInt8, {1}, "x", LoD(300, {0, 1}))},
           {"offsets", 3, DenseRecord(DataType::kInt8, {1}, "x", {{0, 0, 1}})},
           {"token", 5, VocabRecord({{"a", 1}, {"fives", 2}, {"b", 3}})},
           {"tokens", 3, VocabRecord({{"a", 1}, {"b", 2}, {"c", 3}})}}) {
    ExpectEdgeOfLoads(name, amount, file);
    const Loaded loaded =
        Load(Model{.parts = {{OpenMemory(file)}}, .limits = LimitsOf("rank=64,lod_levels=1K")})
            .value();
    ExpectEdge(name, amount, [&](const Limits& limits) {
      return SaveToMemory(RefsTo(loaded.values), {.limits = limits}).status();
    });
  }
}

TEST(Limits, OnADescriptorBoundTheIndexThatIsWritten) {
  ExpectEdgeOfLoads("descriptor", 4, FloatRecord({1}));
  const DenseTensor tensor = FloatTensor(std::vector<float>(100'000));
  for (const char* setting : {"descriptor=100", "descriptor=210"}) {
    EXPECT_TRUE(Fails(SaveToMemory({{&tensor}}, {.index = Index(), .limits = LimitsOf(setting)}),
                      Code::kInvalidArgument, {"checksums", "descriptor=N"}));
  }
}

TEST(Limits, OnMemoryCountWhatIsCopiedOnly) {
  const std::string record = FloatRecord(std::vector<float>(160));
  ExpectEdgeOfLoads("memory", 1280, record + record);
  const TempFolder folder;
  const DenseTensor tensor = FloatTensor(std::vector<float>(160));
  ASSERT_OK(Save({{&tensor}}, folder / "w", {.index = Index()}));
  const Model model = OpenModel(folder / "w", {.limits = LimitsOf("memory=400")}).value();
  EXPECT_TRUE(
      Fails(Load(model), Code::kResourceExhausted, {"/w: too much memory is needed (640 bytes)"}));
  EXPECT_TRUE(
      Fails(LoadRecords(BuildIndex(model).value(), {}, model.limits), Code::kResourceExhausted));
  ASSERT_OK(Load(model, {.fp16 = Fp16::kFloating}));
  ASSERT_OK(Load(model, {.mode = LoadMode::kMap}));
  ASSERT_OK(Verify(model));
}

TEST(Limits, OnMemoryAreTheMachinesByDefault) {
  if (!FeaturesOfPlatform().resource_limits) GTEST_SKIP() << "the size of memory is unknown";
  EXPECT_TRUE(Fails(Limits().Check(Limit::kMemory, 1LL << 60), Code::kResourceExhausted,
                    {"this machine or container"}));
}

TEST(Limits, AtTheirHighestStillApply) {
  EXPECT_TRUE(
      Fails(Limits().Check(Limit::kProgram, 1LL << 60), Code::kInvalidArgument, {"2147483647"}));
}

TEST(Limits, OnRecordsApplyWhereThereAreTooManyToKeepFirst) {
  std::string file;
  const std::string empty = FloatRecord({});
  for (int i = 0; i < 140'000; ++i) file += empty;
  ExpectEdge("records", 140'000, [&](const Limits& limits) {
    return BuildIndex({.parts = {{OpenMemory(file)}}, .limits = limits}).status();
  });
}

TEST(Limits, ApplyToPrograms) {
  const std::string protobuf = Block(DenseVar("a", {1, 1, 1}) + DenseVar("b", {1}));
  const std::string json = JsonProgram(JsonParameter("a", "[1]") + "," + JsonParameter("b", "[1]"));
  const auto parsing = [](const std::string& program) {
    return [&](const Limits& limits) { return ParseProgram(program, limits).status(); };
  };
  ExpectEdge("records", 2, parsing(protobuf));
  ExpectEdge("records", 2, parsing(json));
  ExpectEdge("rank", 3, parsing(protobuf));
  ExpectEdge("nesting", 12, parsing(json));
  ExpectEdge("program", static_cast<int>(json.size()), parsing(json));
  const TempFolder folder;
  folder.Write("m.pdiparams",
               DenseRecord(DataType::kFloat32, {1, 1, 1}, "abcd") + FloatRecord({1}));
  folder.Write("m.pdmodel", protobuf);
  ExpectEdge("program", static_cast<int>(protobuf.size()), [&](const Limits& limits) {
    return OpenModel(folder.path(), {.limits = limits}).status();
  });
}

TEST(Limits, AreSetFromTextWholeOrNotAtAll) {
  Limits limits = LimitsOf(" memory = 3g,, token=2K ");
  EXPECT_EQ(limits.Get(Limit::kMemory), 3LL << 30);
  EXPECT_EQ(limits.Get(Limit::kToken), 2048);
  EXPECT_TRUE(
      Fails(limits.Set("token=1,colour=1"), Code::kInvalidArgument, {"colour", "records rank"}));
  for (const char* text :
       {"token", "token=", "token=-1", "token=1.5", "token=8GB", "memory=99999999T"}) {
    EXPECT_TRUE(Fails(limits.Set(text), Code::kInvalidArgument, {"expected"})) << text;
  }
  EXPECT_TRUE(Fails(limits.Set("rank=65"), Code::kInvalidArgument, {"at most 64"}));
  EXPECT_EQ(limits.Get(Limit::kToken), 2048);
}

TEST(Limits, ReachTheKernelsThroughTheEnvironment) {
  const std::string file = FloatRecord({1}) + FloatRecord({2});
  SetVariable("LOADCOMBINE_LIMITS", "records=1");
  EXPECT_TRUE(Fails(LoadDense(file, 2), Code::kInvalidArgument,
                    {"too many records: the limit is 1", "LOADCOMBINE_LIMITS=records=N"}));
  SetVariable("LOADCOMBINE_LIMITS", "record=5");
  EXPECT_TRUE(
      Fails(LoadDense(file, 2), Code::kInvalidArgument, {"LOADCOMBINE_LIMITS: there is no limit"}));
  SetVariable("LOADCOMBINE_LIMITS", "");
  ASSERT_OK(LoadDense(file, 2));
}

TEST(Limits, DefaultsIgnoreTheEnvironment) {
  for (const char* setting : {"records=1", "record=5"}) {
    SetVariable("LOADCOMBINE_LIMITS", setting);
    const Limits limits = Limits::Defaults();
    SetVariable("LOADCOMBINE_LIMITS", "");
    ASSERT_OK(limits.Check(Limit::kRecords, 1'000'000));
    EXPECT_TRUE(Fails(limits.Check(Limit::kRecords, 1'000'001), Code::kInvalidArgument,
                      {"the limit is 1000000", "Limits::Set"}));
  }
}

TEST(Limits, AdviseTheVariableOnlyWhereItWouldHelp) {
  const Limits limits = LimitsOf("records=1");
  EXPECT_EQ(limits.Check(Limit::kRecords, 2).message(),
            "too many records: the limit is 1; for a file that you trust, raise it with records=N "
            "where you set it (--limit, limits= or Limits::Set)");
  EXPECT_EQ(limits.Check(Limit::kRank, 10).message(),
            "rank 10 is too high: the limit is 9; for a file that you trust, raise it with "
            "LOADCOMBINE_LIMITS=rank=N");
}

}  // namespace
}  // namespace loadcombine
