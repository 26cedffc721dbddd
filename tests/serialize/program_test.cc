// Programs that Paddle itself wrote are read in tests/differential.
#include "tests/support/program_builder.h"

namespace loadcombine {
namespace {

using testing::ElementsAre;

std::vector<std::string> NamesIn(const std::string& program) {
  std::vector<std::string> names;
  const std::vector<RecordSpec> specs = ParseProgram(program).value();
  for (const RecordSpec& spec : specs) names.push_back(spec.name.value());
  return names;
}

TEST(ProtobufProgram, SortsPersistablesBytewiseAcrossBlocks) {
  const std::string first = DenseVar("w_2", {1}) + DenseVar("\u00e9", {1}) + DenseVar("a", {1}) +
                            DenseVar("tmp", {1}, 5, /*persistable=*/false) + Var("feed", 9) +
                            Var("fetch", 10) + Var("reader", 15) + Var("raw", 17);
  const std::string second = DenseVar("w_10", {1}) + DenseVar("a", {1}) + DenseVar("Z", {1});
  EXPECT_THAT(NamesIn(Block(first) + Block(second, 1)),
              ElementsAre("Z", "a", "w_10", "w_2", "\u00e9"));
}

TEST(ProtobufProgram, GivesKindsDtypesAndShapes) {
  const std::string vars = DenseVar("a", {2, -1}, 3) +
                           Var("b", 27, Field(10, Descriptor(17, {5}))) +
                           Var("c", 8, Field(2, Descriptor(5, {100, 4})));
  EXPECT_THAT(
      ParseProgram(Block(vars)).value(),
      ElementsAre(RecordSpec{RecordKind::kDense, "a", DataType::kInt64, Shape{2, -1}},
                  RecordSpec{RecordKind::kVocab, "b"},
                  RecordSpec{RecordKind::kSelectedRows, "c", DataType::kFloat32, Shape{-1, 4}}));
  EXPECT_TRUE(Fails(ParseProgram(Block(Var("array", 13))), Code::kUnimplemented, {"array", "13"}));
}

TEST(ProtobufProgram, ExpectsNoShapeOfAVariableThatAnOperatorOverwrites) {
  const auto slot = [](int side, const std::string& name) { return Field(side, Field(2, name)); };
  const std::string op =
      Field(4, slot(1, "mean") + slot(2, "mean") + slot(2, "cache") + Field(3, "op"));
  const auto specs =
      ParseProgram(Block(DenseVar("cache", {2}) + DenseVar("mean", {2}) + op)).value();
  EXPECT_EQ(specs[0].shape, std::nullopt);
  EXPECT_EQ(specs[1].shape, Shape{2});
}

TEST(JsonProgram, TakesPersistableParametersAndDataOps) {
  const auto data = [](const std::string& name, const std::string& persistable) {
    return R"({"#":"1.data","A":[{"N":"name","AT":{"D":")" + name + R"("}}],)" +
           R"("O":[{"TT":{"#":"0.t_dtensor","D":[{"#":"0.t_i64"},[3]]}}],)" +
           R"("OA":[{"N":"persistable","AT":{"D":[{"D":)" + persistable + "}]}}]}";
  };
  const std::string program = JsonProgram(
      JsonParameter("w", "[2,1]") + "," + JsonParameter("skip", "[]", R"(,"OA":[0,0,0])") + "," +
      data("state", "true") + "," + data("x", "false") + R"(,{"#":"1.relu"})");
  EXPECT_THAT(ParseProgram(program).value(),
              ElementsAre(RecordSpec{RecordKind::kDense, "state", DataType::kInt64, Shape{3}},
                          RecordSpec{RecordKind::kDense, "w", DataType::kFloat32, Shape{2, 1}}));
}

TEST(JsonProgram, WithoutFlagsEveryParameterIsPersistable) {
  EXPECT_THAT(NamesIn("\xef\xbb\xbf\r\n" + JsonProgram(JsonParameter("w", "[1]", ""))),
              ElementsAre("w"));
}

TEST(Program, OtherContentIsRefusedForWhatItIs) {
  EXPECT_TRUE(Fails(ParseProgram(R"({"labels": []})"), Code::kInvalidArgument, {"not a Paddle"}));
  EXPECT_TRUE(Fails(ParseProgram(FloatRecord({1})), Code::kInvalidArgument, {"swapped"}));
  EXPECT_TRUE(
      Fails(ParseProgram(JsonProgram(R"({"#":"p"})")), Code::kInvalidArgument, {"operator 0"}));
}

TEST(Program, ACutAtAnyLengthIsAnError) {
  for (const std::string& program :
       {Block(DenseVar("w", {2})), JsonProgram(JsonParameter("w", "[2]"))}) {
    for (std::size_t length = 0; length < program.size(); ++length) {
      ASSERT_TRUE(Fails(ParseProgram(program.substr(0, length)), Code::kInvalidArgument)) << length;
    }
  }
}

}  // namespace
}  // namespace loadcombine
