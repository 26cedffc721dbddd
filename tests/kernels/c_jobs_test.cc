// The C interface's casts, listing, filling, streaming and saving.
#include <cstring>
#include <map>

#include "kernels/c/handles.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CJobs : public testing::Test {
 protected:
  // "w" is float32 [[1, 2, 3], [4, 5, 6]], and "b" is int32 [7].
  CJobs() {
    std::string header = R"({"w":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)"
                         R"("b":{"dtype":"I32","shape":[1],"data_offsets":[24,28]}})";
    header.resize(128, ' ');
    path_ = folder_.Write("m.safetensors", U64(header.size()) + header + kWeights + U32(7));
    request_.path = path_.c_str();
    request_.user = &warnings_;
    request_.warn = [](void* list, const char* message) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(message);
    };
  }

  void UseFile(const std::string& name) {
    path_ = folder_ / name;
    request_.path = path_.c_str();
  }

  // "" for success.
  static std::string MessageOf(loadcombine_error* error) {
    return error == nullptr ? "" : c::Error(error)->message;
  }

  static std::string DataOf(const loadcombine_value& value) {
    return {static_cast<const char*>(value.data), value.bytes};
  }

  static std::vector<std::string> NamesIn(const char* const* list) {
    std::vector<std::string> names;
    while (*list != nullptr) names.emplace_back(*list++);
    return names;
  }

  c::Model Get(decltype(loadcombine_list)* call = loadcombine_load_model) const {
    loadcombine_model* model = nullptr;
    const std::string message = MessageOf(call(&request_, &model));
    if (!message.empty()) throw std::runtime_error(message);
    return c::Model(model);
  }

  std::string LoadError() const {
    loadcombine_model* model = nullptr;
    std::string message = MessageOf(loadcombine_load_model(&request_, &model));
    loadcombine_model_free(model);
    return message;
  }

  std::string Fill(const std::vector<loadcombine_tensor>& targets,
                   loadcombine_unmatched** unmatched = nullptr) const {
    return MessageOf(loadcombine_load_into(&request_, targets.data(), targets.size(), unmatched));
  }

  std::string SaveAll(const std::vector<loadcombine_tensor>& tensors) const {
    return MessageOf(loadcombine_save(&request_, tensors.data(), tensors.size()));
  }

  c::Stream OpenStream(std::size_t buffer_bytes = 0) const {
    loadcombine_stream* stream = nullptr;
    EXPECT_EQ(MessageOf(loadcombine_stream_open(&request_, buffer_bytes, &stream)), "");
    return c::Stream(stream);
  }

  static c::Value Next(const c::Stream& stream) {
    loadcombine_value* value = nullptr;
    EXPECT_EQ(MessageOf(loadcombine_stream_next(stream.get(), &value)), "");
    return c::Value(value);
  }

  static constexpr std::array<std::int64_t, 2> kTwoByThree = {2, 3};
  static inline const std::string kWeights = BytesOf<float>({1, 2, 3, 4, 5, 6});
  static inline const std::string kBFloat16Weights =
      BytesOf<std::uint16_t>({0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0, 0x40c0});

  const TempFolder folder_;
  std::string path_;
  std::vector<std::string> warnings_;
  loadcombine_request request_{.struct_size = sizeof(loadcombine_request)};

  std::vector<float> floats_ = std::vector<float>(6, -1);
  std::int64_t integer_ = -1;
  loadcombine_tensor w_{"w", LOADCOMBINE_FLOAT32, 2, kTwoByThree.data(), nullptr, floats_.data()};
  loadcombine_tensor b_{"b", LOADCOMBINE_INT64, 0, nullptr, nullptr, &integer_};
};

TEST_F(CJobs, ARawTypeComesAsBytesWithItsName) {
  const std::string header = R"({"s":{"dtype":"F4","shape":[2,4],"data_offsets":[0,4]}})";
  folder_.Write("raw", U64(header.size()) + header + "abcd");
  UseFile("raw");
  for (const auto call : {loadcombine_list, loadcombine_load_model}) {
    const c::Model model = Get(call);
    const loadcombine_value& value = *model->values[0];
    EXPECT_STREQ(value.raw_type, "float4_e2m1fn");
    EXPECT_EQ(value.dtype, LOADCOMBINE_ANY);
    EXPECT_THAT(std::vector(value.shape, value.shape + value.rank), ElementsAre(2, 4));
    EXPECT_EQ(value.bytes, 4U);
  }
  EXPECT_EQ(DataOf(*Get()->values[0]), "abcd");
}

TEST_F(CJobs, TheDtypeConstantsAreTheStoredCodes) {
  const std::map<int, std::string_view> names = {{LOADCOMBINE_BOOL, "bool"},
                                                 {LOADCOMBINE_INT16, "int16"},
                                                 {LOADCOMBINE_INT32, "int32"},
                                                 {LOADCOMBINE_INT64, "int64"},
                                                 {LOADCOMBINE_FLOAT16, "float16"},
                                                 {LOADCOMBINE_FLOAT32, "float32"},
                                                 {LOADCOMBINE_FLOAT64, "float64"},
                                                 {LOADCOMBINE_UINT8, "uint8"},
                                                 {LOADCOMBINE_INT8, "int8"},
                                                 {LOADCOMBINE_BFLOAT16, "bfloat16"},
                                                 {LOADCOMBINE_COMPLEX64, "complex64"},
                                                 {LOADCOMBINE_COMPLEX128, "complex128"},
                                                 {LOADCOMBINE_FLOAT8_E4M3FN, "float8_e4m3fn"},
                                                 {LOADCOMBINE_FLOAT8_E5M2, "float8_e5m2"},
                                                 {LOADCOMBINE_UINT16, "uint16"},
                                                 {LOADCOMBINE_UINT32, "uint32"},
                                                 {LOADCOMBINE_UINT64, "uint64"}};
  for (const DataType dtype : AllDataTypes())
    EXPECT_EQ(names.at(static_cast<int>(dtype)), NameOf(dtype));
}

TEST_F(CJobs, LoadsAnotherFormatAndCastsItsFloats) {
  EXPECT_EQ(DataOf(*Get()->values[0]), kWeights);

  request_.dtype = LOADCOMBINE_BFLOAT16;
  const c::Model model = Get();
  EXPECT_STREQ(model->values[0]->name, "w");
  EXPECT_EQ(DataOf(*model->values[0]), kBFloat16Weights);
  EXPECT_EQ(DataOf(*model->values[1]), U32(7));

  const std::array<const char*, 2> kept = {"[w]", nullptr};
  request_.keep_dtype = kept.data();
  EXPECT_EQ(DataOf(*Get()->values[0]), kWeights);

  request_.dtype = LOADCOMBINE_INT8;
  EXPECT_THAT(LoadError(), HasSubstr("only to a floating type"));
  request_.dtype = 7;
  EXPECT_EQ(LoadError(), "no dtype has the code 7");
}

TEST_F(CJobs, EachSpecMayHaveADtype) {
  folder_.Write("p", FloatRecord({1}) + FloatRecord({2}) + FloatRecord({1e9}));
  UseFile("p");
  request_.dtype = LOADCOMBINE_FLOAT16;
  request_.dtype_for = [](void*, std::size_t index, const loadcombine_value* stored) {
    EXPECT_EQ(stored->data, nullptr);
    return std::array<std::int32_t, 3>{LOADCOMBINE_FLOAT64, stored->dtype, LOADCOMBINE_ANY}[index];
  };
  const std::vector<loadcombine_spec> specs(3, {nullptr, LOADCOMBINE_DENSE, LOADCOMBINE_ANY});
  std::vector<c::Value> values;
  ASSERT_EQ(c::Load(request_, specs, values), nullptr);
  EXPECT_EQ(DataOf(*values[0]), BytesOf<double>({1}));
  EXPECT_EQ(DataOf(*values[1]), BytesOf<float>({2}));
  EXPECT_EQ(DataOf(*values[2]), BytesOf<std::uint16_t>({0x7c00}));
  EXPECT_THAT(warnings_, ElementsAre("1 value overflowed in a cast"));
  EXPECT_THAT(LoadError(), HasSubstr("only loadcombine_load"));

  request_.dtype_for = [](void*, std::size_t, const loadcombine_value*) { return 7; };
  EXPECT_THAT(c::Load(request_, specs, values)->message, HasSubstr("no dtype has the code 7"));
  request_.rename = "bert";
  EXPECT_THAT(c::Load(request_, specs, values)->message, HasSubstr("cannot rename"));
}

TEST_F(CJobs, MapsAtTheAlignmentAskedForAndSaysWhatItCopied) {
  request_.mode = LOADCOMBINE_MODE_MAP;
  EXPECT_THAT(Get()->values[0]->copy_reason, HasSubstr("not aligned"));
  request_.map_alignment = 1;
  const c::Model model = Get();
  EXPECT_EQ(model->values[0]->copy_reason, nullptr);
  EXPECT_EQ(DataOf(*model->values[0]), kWeights);
}

TEST_F(CJobs, VerifiesAMappingOnRequest) {
  UseFile("indexed");
  ASSERT_EQ(SaveAll({w_}), "");
  std::string damaged = folder_.Read("indexed");
  damaged.back() ^= 1;
  folder_.Write("indexed", damaged);

  request_.mode = LOADCOMBINE_MODE_MAP;
  EXPECT_EQ(LoadError(), "");
  request_.verify_mapped = 1;
  EXPECT_THAT(LoadError(), HasSubstr("checksum"));
  request_.skip_checksums = 1;
  EXPECT_EQ(LoadError(), "");
}

TEST_F(CJobs, ListsTheHeadersOfAShard) {
  const std::array<loadcombine_shard_rule, 2> rules = {{{"b", LOADCOMBINE_WHOLE}, {"*", -1}}};
  request_.shard_rank = 1;
  request_.shard_ranks = 2;
  request_.shard_rules = rules.data();
  request_.shard_rule_count = 2;
  const c::Model model = Get(loadcombine_list);
  ASSERT_EQ(model->count, 2);
  const loadcombine_value& w = *model->values[0];
  EXPECT_EQ(Shape(w.shape, w.shape + w.rank), (Shape{2, 1}));
  EXPECT_EQ(w.dtype, LOADCOMBINE_FLOAT32);
  EXPECT_EQ(w.bytes, 8);
  EXPECT_EQ(w.data, nullptr);
  EXPECT_EQ(w.is_indexed, 0);
  EXPECT_EQ(model->values[1]->bytes, 4);

  w_.shape = w.shape;
  ASSERT_EQ(Fill({w_, b_}), "");
  EXPECT_THAT(floats_, ElementsAre(3, 6, -1, -1, -1, -1));

  request_.shard_rules = nullptr;
  EXPECT_EQ(LoadError(), "the request lacks its shard rules");
}

TEST_F(CJobs, FillsStridedTargetsInTheirOwnDtypes) {
  const std::array<std::int64_t, 2> column_major = {1, 2};
  w_.strides = column_major.data();
  ASSERT_EQ(Fill({b_, w_}), "");
  EXPECT_THAT(floats_, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_EQ(integer_, 7);
}

TEST_F(CJobs, AFillIsStrictUnlessItCanReportTheNames) {
  b_.name = "other";
  const c::Error error(loadcombine_load_into(&request_, &w_, 1, nullptr));
  EXPECT_EQ(error->kind, LOADCOMBINE_ERROR_MISMATCHED);
  EXPECT_THAT(floats_, testing::Each(-1));

  loadcombine_unmatched* names = nullptr;
  ASSERT_EQ(Fill({w_, b_}, &names), "");
  const c::Unmatched owner(names);
  EXPECT_THAT(NamesIn(names->missing), ElementsAre("other"));
  EXPECT_THAT(NamesIn(names->unexpected), ElementsAre("b"));
  EXPECT_EQ(BytesOf(floats_), kWeights);
  EXPECT_EQ(integer_, -1);
}

TEST_F(CJobs, RenamesThenSelectsAndPassesOnWarnings) {
  const std::string rules = folder_.Write("rules", "rename w t\ntranspose t\nrename absent x\n");
  const std::array<const char*, 2> only = {"t", nullptr};
  const std::array<std::int64_t, 2> shape = {3, 2};
  request_.rename = rules.c_str();
  request_.only = only.data();
  ASSERT_EQ(Fill({{"t", LOADCOMBINE_FLOAT32, 2, shape.data(), nullptr, floats_.data()}}), "");
  EXPECT_THAT(floats_, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("no name matches")));
}

TEST_F(CJobs, SpecsNameTheRecordsOfAPlainFile) {
  const std::string file = DenseRecord(DataType::kFloat32, {2, 3}, kWeights);
  const loadcombine_spec spec{"w", LOADCOMBINE_DENSE, LOADCOMBINE_ANY};
  request_ = {sizeof(request_), nullptr, file.data(), file.size(), &spec, 1};
  ASSERT_EQ(Fill({w_}), "");
  EXPECT_EQ(BytesOf(floats_), kWeights);
}

TEST_F(CJobs, RefusesATensorThatIsNotWellFormed) {
  const loadcombine_cuda absent{.device = 999};
  std::vector<loadcombine_tensor> bad(5, w_);
  bad[0].dtype = 7;
  bad[1].shape = nullptr;
  bad[2].rank = 1 << 30;
  bad[3].cuda = &absent;
  bad[4].data = nullptr;
  for (const loadcombine_tensor& tensor : bad) {
    EXPECT_THAT(Fill({b_, tensor}), testing::AnyOf(testing::StartsWith("tensor 1: "),
                                                   testing::StartsWith("target \"w\": ")));
    EXPECT_THAT(SaveAll({b_, tensor}), testing::StartsWith("tensor 1: "));
  }
  w_.name = nullptr;
  EXPECT_EQ(Fill({b_, w_}), "tensor 1: it has no name");
  EXPECT_THAT(SaveAll({b_, w_}), HasSubstr("every tensor has a name"));
  EXPECT_EQ(MessageOf(loadcombine_load_into(&request_, nullptr, 1, nullptr)),
            "the tensors are null");
  EXPECT_EQ(integer_, -1);
}

TEST_F(CJobs, RefusesNullResults) {
  EXPECT_THAT(MessageOf(loadcombine_list(&request_, nullptr)), HasSubstr("room"));
  EXPECT_THAT(MessageOf(loadcombine_stream_open(&request_, 0, nullptr)), HasSubstr("room"));
  EXPECT_THAT(MessageOf(loadcombine_stream_next(OpenStream().get(), nullptr)), HasSubstr("room"));
  loadcombine_stream_close(nullptr);
  loadcombine_unmatched_free(nullptr);
  request_.path = nullptr;
  EXPECT_EQ(SaveAll({w_}), "a save needs a path");
}

TEST_F(CJobs, StreamsValuesThatOutliveTheStream) {
  request_.dtype = LOADCOMBINE_BFLOAT16;
  for (const std::size_t buffer_bytes : {0, 1}) {
    c::Stream stream = OpenStream(buffer_bytes);
    const c::Value w = Next(stream);
    const c::Value b = Next(stream);
    EXPECT_EQ(Next(stream), nullptr);
    EXPECT_EQ(Next(stream), nullptr);
    stream.reset();
    EXPECT_EQ(w->name + DataOf(*w), "w" + kBFloat16Weights);
    EXPECT_EQ(b->name + DataOf(*b), "b" + U32(7));
  }
  EXPECT_STREQ(Next(OpenStream())->name, "w");  // Closed early.
}

TEST_F(CJobs, AStreamWarnsOnceOfOverflows) {
  folder_.Write("p", FloatRecord({1e9, -1e9}) + VocabRecord({{"a", 7}}));
  UseFile("p");
  request_.dtype = LOADCOMBINE_FLOAT16;
  const c::Stream stream = OpenStream();
  EXPECT_EQ(Next(stream)->bytes, 4);
  EXPECT_EQ(Next(stream)->tokens[0].id, 7);
  EXPECT_EQ(Next(stream), nullptr);
  EXPECT_EQ(Next(stream), nullptr);
  EXPECT_THAT(warnings_, ElementsAre("2 values overflowed in a cast"));
}

TEST_F(CJobs, AStreamRepeatsItsError) {
  const SelectedRows rows{{0}, 5, FloatTensor({1})};
  ASSERT_OK(Save(std::vector<ValueRef>{&rows}, folder_ / "rows"));
  UseFile("rows");
  const c::Stream stream = OpenStream();
  for (int call = 0; call < 2; ++call) {
    loadcombine_value* value = nullptr;
    EXPECT_THAT(MessageOf(loadcombine_stream_next(stream.get(), &value)),
                HasSubstr("cannot return a SelectedRows"));
  }
  EXPECT_THAT(LoadError(), HasSubstr("cannot return a SelectedRows"));
  EXPECT_THROW(Get(loadcombine_list), std::runtime_error);
}

TEST_F(CJobs, SavesUnnamedTensorsAsPaddleWould) {
  std::memcpy(floats_.data(), kWeights.data(), kWeights.size());
  const std::int64_t zero = 0;
  const std::array<std::int64_t, 2> row_major = {3, 1};
  w_.name = b_.name = nullptr;
  w_.strides = row_major.data();
  UseFile("plain");
  request_.dtype = LOADCOMBINE_BFLOAT16;
  ASSERT_EQ(SaveAll({w_, b_, {nullptr, LOADCOMBINE_BOOL, 1, &zero}}), "");
  EXPECT_EQ(folder_.Read("plain"), DenseRecord(DataType::kBFloat16, {2, 3}, kBFloat16Weights) +
                                       DenseRecord(DataType::kInt64, {}, U64(-1)) +
                                       DenseRecord(DataType::kBool, {0}, ""));

  const std::array<std::int64_t, 2> column_major = {1, 2};
  w_.strides = column_major.data();
  EXPECT_THAT(SaveAll({w_}), HasSubstr("row-major"));
}

TEST_F(CJobs, SavesNamedTensorsInTheFormatOfTheSuffix) {
  std::memcpy(floats_.data(), kWeights.data(), kWeights.size());
  float large = 1e9;
  const loadcombine_tensor overflowing{"x", LOADCOMBINE_FLOAT32, 0, nullptr, nullptr, &large};
  const std::array<const char*, 2> kept = {"w", nullptr};
  request_.dtype = LOADCOMBINE_FLOAT16;
  request_.keep_dtype = kept.data();
  for (const auto& [name, mark] :
       {std::pair{"a.safetensors", "\"F16\""}, std::pair{"a.pdparams", "numpy"},
        std::pair{"a.pdiparams", ""}}) {
    UseFile(name);
    warnings_.clear();
    ASSERT_EQ(SaveAll({w_, overflowing}), "");
    EXPECT_THAT(folder_.Read(name), testing::AllOf(HasSubstr(mark), HasSubstr(kWeights)));
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("overflowed")));
    const c::Model model = Get(loadcombine_list);
    EXPECT_STREQ(model->names[1], "x");
    EXPECT_EQ(model->values[1]->dtype, LOADCOMBINE_FLOAT16);
    EXPECT_EQ(model->values[1]->is_indexed != 0, *mark == '\0');
  }
}

}  // namespace
}  // namespace loadcombine
