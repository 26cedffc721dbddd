// Finding a model's files, and holding its records to its program.
#include <sys/resource.h>

#include "tests/support/program_builder.h"

namespace loadcombine {
namespace {

class Models : public testing::Test {
 protected:
  // The names that loading `path` gives, or its error.
  std::string NamesAt(const std::string& path, const OpenOptions& options = {}) const {
    const absl::StatusOr<Model> model = OpenModel(folder_ / path, options);
    const absl::StatusOr<Loaded> loaded = model.ok() ? Load(*model) : model.status();
    if (!loaded.ok()) return loaded.status().ToString();
    std::string names;
    for (const Record& record : loaded->records) names += record.name.value_or("?");
    return names;
  }

  const TempFolder folder_;
  const std::string params_ = FloatRecord({1}) + FloatRecord({2, 3});
  const std::string program_ = Block(DenseVar("b", {2}) + DenseVar("a", {1}));
  const std::string json_ =
      JsonProgram(JsonParameter("a", "[1]") + "," + JsonParameter("b", "[2]"));
};

using testing::AllOf;
using testing::HasSubstr;

TEST_F(Models, AnyOfItsNamesFindsAModel) {
  folder_.Write("\u6a21\u578b \xff/m.v2.pdiparams", params_);
  folder_.Write("\u6a21\u578b \xff/m.v2.json", json_);
  folder_.Write("\u6a21\u578b \xff/config.json", R"({"unrelated": true})");
  for (const char* name : {"", "m.v2", "m.v2.pdiparams", "m.v2.json", "m.v2.pdmodel"}) {
    EXPECT_EQ(NamesAt("\u6a21\u578b \xff/"s + name), "ab") << name;
  }
}

TEST_F(Models, Paddle1sFixedNamesPair) {
  folder_.Write("__params__", params_);
  folder_.Write("__model__", program_);
  for (const char* name : {"", "__params__", "__model__"}) EXPECT_EQ(NamesAt(name), "ab") << name;
}

TEST_F(Models, AProgramsFormatIsToldByContent) {
  folder_.Write("x/m.pdiparams", params_);
  folder_.Write("x/m.pdmodel", json_);
  folder_.Write("y/m.pdiparams", params_);
  folder_.Write("y/m.json", program_);
  EXPECT_EQ(NamesAt("x") + NamesAt("y"), "abab");
}

TEST_F(Models, OfTwoProgramsTheOneThatFitsIsUsed) {
  folder_.Write("m.pdiparams", params_);
  folder_.Write("m.json", json_);
  folder_.Write("m.pdmodel", program_);
  EXPECT_EQ(NamesAt("m"), "ab");
  folder_.Write("m.json", JsonProgram(JsonParameter("x", "[5]")));
  EXPECT_EQ(NamesAt("m"), "ab");
  folder_.Write("m.json", JsonProgram(JsonParameter("x", "[1]") + "," + JsonParameter("y", "[2]")));
  EXPECT_THAT(NamesAt("m"), AllOf(HasSubstr("m.json"), HasSubstr("m.pdmodel")));
  EXPECT_EQ(NamesAt("m.json"), "xy");
}

TEST_F(Models, TwoModelsInAFolderAreListed) {
  folder_.Write("det.pdiparams", params_);
  folder_.Write("det.pdmodel", program_);
  folder_.Write("rec.pdiparams", params_);
  EXPECT_THAT(NamesAt(""), AllOf(HasSubstr("det.pdiparams"), HasSubstr("rec.pdiparams")));
  EXPECT_EQ(NamesAt("rec"), "??") << "the only program belongs to another model";
}

TEST_F(Models, AProgramOfAnotherNameCountsOnlyIfItFitsOrTheFolderWasNamed) {
  folder_.Write("weights.pdiparams", params_);
  folder_.Write("net.pdmodel", program_);
  EXPECT_EQ(NamesAt("weights.pdiparams") + NamesAt("net.pdmodel"), "abab");
  folder_.Write("weights.pdiparams", FloatRecord({1}));
  EXPECT_EQ(NamesAt("weights.pdiparams"), "?");
  EXPECT_THAT(OpenModel(folder_ / "weights.pdiparams")->warnings,
              testing::ElementsAre(HasSubstr("expects 2")));
  EXPECT_THAT(NamesAt(""), HasSubstr("expects 2"));
}

TEST_F(Models, ADamagedJsonProgramIsReportedAndOtherJsonIgnored) {
  folder_.Write("m.pdiparams", params_);
  for (const char* damaged : {"", "<html>Not found</html>", R"({"program": )"}) {
    folder_.Write("m.json", damaged);
    EXPECT_THAT(NamesAt(""), HasSubstr("m.json: ")) << damaged;
  }
  folder_.Write("m.json", R"(["labels"])");
  EXPECT_EQ(NamesAt(""), "??");
  folder_.Write("m.json", R"({"padding": ")" + std::string(600, 'x') + "\"," + json_.substr(1));
  EXPECT_EQ(NamesAt("") + NamesAt("m.json"), "abab");
}

TEST_F(Models, AGivenProgramNamesTheVariablesOfTheFolderThatWasNamed) {
  folder_.Write("model/__model__", program_);
  folder_.Write("model/x", FloatRecord({1}));
  EXPECT_EQ(NamesAt("model", {.program = folder_.Write("other/p", Block(DenseVar("x", {1})))}),
            "x");
  EXPECT_THAT(NamesAt("model", {.find_program = false}), HasSubstr("no parameter file"));
}

TEST_F(Models, OptionsOverrideTheSearch) {
  folder_.Write("m.pdiparams", params_);
  folder_.Write("m.pdmodel", "damaged, and so reported");
  EXPECT_THAT(NamesAt("m"), HasSubstr("m.pdmodel"));
  EXPECT_EQ(NamesAt("m", {.find_program = false}), "??");
  EXPECT_EQ(NamesAt("m", {.program = folder_.Write("elsewhere/p", json_)}), "ab");
}

TEST_F(Models, NothingThereIsSaidPlainly) {
  EXPECT_THAT(NamesAt(""), HasSubstr("holds no"));
  EXPECT_THAT(NamesAt("absent"), HasSubstr("absent: cannot open: No such file"));
  folder_.Write("m.pdmodel", program_);
  EXPECT_THAT(NamesAt("m"), HasSubstr("no parameter file"));
}

TEST_F(Models, ADifferenceFromTheProgramIsNamed) {
  const auto load = [&](const std::string& params) {
    return Load(folder_.Write("m.pdiparams", params));
  };
  folder_.Write("m.pdmodel", program_);
  EXPECT_TRUE(Fails(load(FloatRecord({1}) + FloatRecord({2})), Code::kInvalidArgument,
                    {"m.pdiparams: record 1 (b) at offset 28", "shape [1] where [2]"}));
  EXPECT_TRUE(Fails(load(DenseRecord(DataType::kInt32, {1}, "abcd") + FloatRecord({2, 3})),
                    Code::kInvalidArgument, {"(a)", "dtype int32 where float32"}));
  EXPECT_TRUE(Fails(load(FloatRecord({2, 3})), Code::kInvalidArgument, {"1 record", "expects 2"}));
  EXPECT_TRUE(Fails(load(FloatRecord({1})), Code::kUnavailable, {"(b)", "expects 2"}));
  EXPECT_TRUE(Fails(load(params_ + params_), Code::kUnavailable, {"4 records", "expects 2"}));
}

TEST_F(Models, AFolderMayHoldOneFileForEachVariable) {
  const std::string descriptor = Descriptor(5, {2, 1});
  const std::string rows = U32(0) + U64(2) + U64(7) + U64(3) + U64(10) + U32(0) +
                           U32(descriptor.size()) + descriptor + BytesOf<float>({1, 2});
  folder_.Write("__model__", Block(DenseVar("scope/w", {1}) + Var("vocab", 27) +
                                   Var("table", 8, Field(2, Descriptor(5, {10, 1})))));
  folder_.Write("scope/w", FloatRecord({5}));
  folder_.Write("table", rows);
  folder_.Write("vocab", VocabRecord({}));
  const Loaded loaded = Load(folder_.path()).value();
  ASSERT_EQ(loaded.values.size(), 3);
  EXPECT_EQ(PayloadOf(std::get<DenseTensor>(loaded.values[0])), BytesOf<float>({5}));
  const auto& table = std::get<SelectedRows>(loaded.values[1]);
  EXPECT_THAT(table.rows, testing::ElementsAre(7, 3));
  EXPECT_EQ(table.height, 10);
  EXPECT_EQ(SaveToMemory(std::vector<ValueRef>{&table}).value(), rows);
  EXPECT_TRUE(Fails(SaveToMemory(RefsTo(loaded.values)), Code::kInvalidArgument, {"of its own"}));

  EXPECT_EQ(Load(folder_ / "table")->records[0].kind, RecordKind::kSelectedRows);

  folder_.Write("table", rows.substr(0, rows.size() - 1));
  EXPECT_TRUE(Fails(Load(folder_.path()), Code::kUnavailable, {"/table: record 0 (table)"}));
}

TEST_F(Models, AFolderMayHoldMoreFilesThanCanBeOpen) {
  std::string vars;
  for (int i = 0; i < 200; ++i) {
    vars += DenseVar(std::to_string(i), {1});
    folder_.Write(std::to_string(i), FloatRecord({1}));
  }
  folder_.Write("__model__", Block(vars));
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit tight{64, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &tight);
  const absl::StatusOr<Loaded> loaded = Load(folder_.path());
  setrlimit(RLIMIT_NOFILE, &usual);
  ASSERT_OK(loaded);
  EXPECT_EQ(loaded->values.size(), 200);
}

TEST_F(Models, AVariablesNameReachesNothingOutsideTheFolder) {
  const std::string outside = folder_.Write("outside", FloatRecord({1}));
  for (const std::string& name :
       {"../outside"s, "a/../../outside"s, "./w"s, "a//w"s, ""s, outside}) {
    folder_.Write("model/__model__", Block(DenseVar(name, {1})));
    EXPECT_THAT(NamesAt("model"), HasSubstr("not a file inside"));
  }
}

}  // namespace
}  // namespace loadcombine
