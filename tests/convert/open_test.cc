// The format table, models of a caller's records, and the kinds of error that opening gives.
#include "loadcombine/convert/open.h"

#include <cstdlib>
#include <set>

#include "convert/formats/format.h"
#include "loadcombine/convert/convert.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

using testing::HasSubstr;
using testing::Not;

Record Int8Record(const std::string& name, std::uint64_t offset, const Shape& shape) {
  return {.source = OwnMemory("..abcdefgh", "mine"),
          .offset = offset,
          .bytes = ByteSize(DataType::kInt8, shape).value(),
          .name = name,
          .dtype = DataType::kInt8,
          .shape = shape};
}

Model SmallModel() {
  return ModelFromRecords({Int8Record("w", 2, {2, 3}), Int8Record("b", 8, {2})}, {{"k", "v"}})
      .value();
}

std::map<std::string, std::string> PayloadsByName(const Model& model) {
  const Loaded loaded = Load(model).value();
  std::map<std::string, std::string> payloads;
  for (std::size_t i = 0; i < loaded.values.size(); ++i)
    payloads[KeyOf(loaded.records[i])] = PayloadOf(std::get<DenseTensor>(loaded.values[i]));
  return payloads;
}

absl::Status OpenAndLoad(const std::filesystem::path& path, const OpenOptions& options = {}) {
  const absl::StatusOr<Model> model = OpenAnyModel(path, options);
  return model.ok() ? Load(*model).status() : model.status();
}

const std::map<std::string, std::string> kSmallPayloads = {{"w", "abcdef"}, {"b", "gh"}};

TEST(FormatTable, NamesAndSuffixesAreUnique) {
  std::set<std::string_view> seen;
  for (const Format& format : AllFormats()) {
    EXPECT_TRUE(seen.insert(format.name).second) << format.name;
    for (const std::string_view suffix : format.suffixes)
      EXPECT_TRUE(suffix.empty() || seen.insert(suffix).second) << suffix;
    EXPECT_EQ(format.read == nullptr, &format == &CombinedFormat()) << format.name;
  }
}

// A new row with a writer is tested here without a new line.
TEST(FormatTable, EachWritableFormatIsReadBackAndTellsItsFailuresApart) {
  for (const Format& format : AllFormats()) {
    if (format.write == nullptr) continue;
    SCOPED_TRACE(format.name);
    const TempFolder folder;
    const std::string name = Cat("m", format.suffixes[0]);
    EXPECT_EQ(ErrorKindOf(OpenAndLoad(folder / name)), ErrorKind::kMissing);

    ASSERT_OK(Convert(SmallModel(), folder / name));
    const std::string bytes = folder.Read(name);
    EXPECT_EQ(RecognizeFormat(InputFile::From(OpenMemory(bytes), {}).value()).value(), &format);
    const Model model = OpenAnyModel(folder / name).value();
    EXPECT_EQ(PayloadsByName(model), kSmallPayloads);

    OpenOptions limited;
    ASSERT_OK(limited.limits.Set(Limit::kRank, 1));
    EXPECT_EQ(ErrorKindOf(OpenAndLoad(folder / name, limited)), ErrorKind::kOverLimit);

    const std::string cut = folder.Write("cut", bytes.substr(0, bytes.size() - 1));
    EXPECT_EQ(ErrorKindOf(OpenAndLoad(cut)), ErrorKind::kTruncated);

    const std::string longer = folder.Write(name, bytes + std::string(40, 'x'));
    EXPECT_EQ(ErrorKindOf(Load(model).status()), ErrorKind::kChanged);
    EXPECT_EQ(ErrorKindOf(OpenAndLoad(longer)), ErrorKind::kDamaged);
  }
}

TEST(OpeningErrors, AMalformedLimitIsNotBlamedOnTheFile) {
  const TempFolder folder;
  for (const char* name : {"m", "m.safetensors", "m.pdparams"}) {
    ASSERT_OK(Convert(SmallModel(), folder / name));
    setenv("LOADCOMBINE_LIMITS", "records=many", 1);
    const absl::Status status = OpenAndLoad(folder / name);
    unsetenv("LOADCOMBINE_LIMITS");
    EXPECT_TRUE(Fails(status, Code::kInvalidArgument, {"LOADCOMBINE_LIMITS"}));
    EXPECT_EQ(ErrorKindOf(status), ErrorKind::kOther) << status;
  }
}

TEST(OpeningErrors, AFileCutInAHeaderIsNotBlamedOnTextMode) {
  const auto golden = OpenFile(LOADCOMBINE_GOLDEN "/indexed-v1.pdiparams").value();
  const absl::StatusOr<Model> model = OpenAnyModel(OpenRange(golden, 0, 100, "cut"));
  const absl::Status status = model.ok() ? Load(*model).status() : model.status();
  EXPECT_EQ(ErrorKindOf(status), ErrorKind::kTruncated);
  EXPECT_THAT(status.ToString(), HasSubstr("incomplete"));
  EXPECT_THAT(status.ToString(), Not(HasSubstr("text mode")));
}

TEST(ModelFromRecords, LoadsSlicesAndKeepsItsMetadata) {
  EXPECT_EQ(PayloadsByName(SmallModel()), kSmallPayloads);
  EXPECT_EQ(InfoOf(SmallModel()).metadata, (Metadata{{"k", "v"}}));

  const Record columns = Slice(Int8Record("w", 2, {2, 3}), {{{0, 2}, {1, 3}}}).value();
  EXPECT_EQ(PayloadsByName(ModelFromRecords({columns}).value()).at("w"), "bcef");
}

TEST(ModelFromRecords, RefusesRecordsThatDoNotAddUp) {
  const Record good = Int8Record("w", 2, {2, 3});
  EXPECT_TRUE(Fails(ModelFromRecords({good, good}), Code::kInvalidArgument, {"two records"}));
  EXPECT_TRUE(Fails(ModelFromRecords({Record()}), Code::kInvalidArgument, {"no source"}));
  EXPECT_TRUE(Fails(ModelFromRecords({Int8Record("w", 5, {6})}), Code::kUnavailable, {"5 remain"}));

  Record wrong_size = good;
  wrong_size.bytes = 5;
  EXPECT_TRUE(Fails(ModelFromRecords({wrong_size}), Code::kInvalidArgument, {"6 bytes, not 5"}));

  Record stray_view = good;
  stray_view.view = View{.start = 1, .strides = {3, 1}};
  EXPECT_TRUE(
      Fails(ModelFromRecords({stray_view}), Code::kInvalidArgument, {"leaves the payload"}));
}

}  // namespace
}  // namespace loadcombine
