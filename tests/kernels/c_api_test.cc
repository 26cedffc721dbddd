#include <cstring>

#include "kernels/c/handles.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

constexpr loadcombine_spec kAnyTensor = {nullptr, LOADCOMBINE_DENSE, LOADCOMBINE_ANY, nullptr};

TEST(CInterface, GivesValuesThatLiveApart) {
  EXPECT_EQ(loadcombine_abi_version(), 1);
  const std::string file = DenseRecord(DataType::kInt32, {2}, BytesOf<int>({1, -2}), {{0, 2}}) +
                           VocabRecord({{"\u00e9", 7}, {"", 8}});
  std::vector<c::Value> values;
  ASSERT_EQ(
      c::Load({.data = file.data(), .size = file.size(), .fp16 = LOADCOMBINE_FP16_LIKE_PADDLE},
              {kAnyTensor, {nullptr, LOADCOMBINE_VOCAB, LOADCOMBINE_ANY, nullptr}}, values),
      nullptr);
  const loadcombine_value& vocab = *values[1];
  ASSERT_EQ(vocab.token_count, 1);
  EXPECT_EQ(std::wstring(vocab.tokens[0].key, vocab.tokens[0].length), L"e\u0301");
  EXPECT_EQ(vocab.tokens[0].id, 7);
  EXPECT_EQ(vocab.dropped_tokens, 1);
  values.pop_back();

  const loadcombine_value& tensor = *values[0];
  EXPECT_EQ(tensor.dtype, 4);
  EXPECT_EQ(Shape(tensor.shape, tensor.shape + tensor.rank), Shape{2});
  ASSERT_EQ(tensor.lod_levels, 1);
  EXPECT_EQ(tensor.lod[0].offsets[tensor.lod[0].count - 1], 2);
  EXPECT_EQ(std::string(static_cast<char*>(tensor.data), tensor.bytes),
            BytesOf<std::uint16_t>({0x3c00, 0xc000}));
}

TEST(CInterface, ReportsErrorsWithTheirCodesAndSetsNoValue) {
  const TempFolder folder;
  const std::string path = folder.Write("w", FloatRecord({1}));
  const std::int64_t two = 2;
  std::vector<c::Value> values;
  c::Error error = c::Load({.path = path.c_str()}, {{"bias", LOADCOMBINE_DENSE, 1, &two}}, values);
  EXPECT_EQ(error->code, LOADCOMBINE_INVALID_ARGUMENT);
  EXPECT_THAT(error->message, testing::HasSubstr("(bias) at offset 0: the file has shape [1]"));
  EXPECT_EQ(values[0], nullptr);
  EXPECT_EQ(c::Load({.path = path.c_str()}, {kAnyTensor, kAnyTensor}, values)->code,
            LOADCOMBINE_UNAVAILABLE);
  EXPECT_EQ(c::Load({.path = path.c_str(), .fp16 = 3}, {kAnyTensor}, values)->code,
            LOADCOMBINE_INVALID_ARGUMENT);

  const loadcombine_request unsized{};
  error.reset(loadcombine_load(&unsized, nullptr));
  EXPECT_THAT(error->message, testing::HasSubstr("struct_size"));
}

TEST(CInterface, RefusesARequestThatCannotBeServed) {
  const std::string file = FloatRecord({1});
  const loadcombine_request good{.struct_size = sizeof(good),
                                 .data = file.data(),
                                 .size = file.size(),
                                 .specs = &kAnyTensor,
                                 .count = 1};
  constexpr std::array<loadcombine_spec, 2> kBadSpecs = {
      {{nullptr, 7, 0, nullptr}, {nullptr, LOADCOMBINE_DENSE, 1, nullptr}}};
  std::vector<loadcombine_request> bad(7, good);
  bad[0].specs = nullptr;
  bad[1].specs = &kBadSpecs[0];
  bad[2].specs = &kBadSpecs[1];
  bad[3].data = nullptr;
  bad[4].fp16 = -1;
  bad[5].mode = -1;
  bad[6].mode = 4;
  const auto code_of = [](const loadcombine_request* request, loadcombine_value** values) {
    return c::Error(loadcombine_load(request, values))->code;
  };
  loadcombine_value* value = nullptr;
  for (const loadcombine_request& request : bad) {
    EXPECT_EQ(code_of(&request, &value), LOADCOMBINE_INVALID_ARGUMENT) << &request - bad.data();
  }
  EXPECT_EQ(code_of(nullptr, &value), LOADCOMBINE_INVALID_ARGUMENT);
  EXPECT_EQ(code_of(&good, nullptr), LOADCOMBINE_INVALID_ARGUMENT);
  EXPECT_EQ(value, nullptr);
  const loadcombine_request no_records{.struct_size = sizeof(no_records)};
  EXPECT_EQ(loadcombine_load(&no_records, nullptr), nullptr);
}

// The request as the first release declared it. Never edit this.
struct RequestV1 {
  size_t struct_size;
  const char* path;
  const void* data;
  size_t size;
  const loadcombine_spec* specs;
  size_t count;
  int32_t fp16;
  int32_t mode;
  const loadcombine_cuda* cuda;
};

// Passes exactly `size` bytes, on the heap, so that a sanitizer sees a read past them.
c::Error LoadWithRequestOfSize(std::size_t size, std::optional<std::size_t> nonzero_byte = {}) {
  const std::string file = FloatRecord({1});
  const RequestV1 first{size, nullptr, file.data(), file.size(), &kAnyTensor, 1, 1, 0, nullptr};
  std::vector<char> bytes(size);
  std::memcpy(bytes.data(), &first, std::min(size, sizeof(first)));
  if (nonzero_byte) bytes.at(*nonzero_byte) = 1;
  loadcombine_value* loaded = nullptr;
  c::Error error(loadcombine_load(reinterpret_cast<loadcombine_request*>(bytes.data()), &loaded));
  const c::Value value(loaded);
  EXPECT_EQ(value == nullptr, error != nullptr);
  if (value != nullptr) {
    EXPECT_EQ(*static_cast<std::uint16_t*>(value->data), 0x3c00);
  }
  return error;
}

TEST(CInterface, AcceptsRequestsFromOlderAndNewerHeaders) {
  constexpr std::size_t kOwn = sizeof(loadcombine_request);
  for (const std::size_t size : {sizeof(RequestV1), kOwn, kOwn + 8, kOwn + 1000})
    EXPECT_EQ(LoadWithRequestOfSize(size), nullptr) << size;

  for (const std::size_t size : {sizeof(RequestV1) - 1, std::size_t{1} << 20})
    EXPECT_THAT(LoadWithRequestOfSize(size)->message, testing::HasSubstr("set it to sizeof"));
  for (const std::size_t nonzero_byte : {kOwn, kOwn + 15}) {
    const c::Error error = LoadWithRequestOfSize(kOwn + 16, nonzero_byte);
    EXPECT_EQ(error->code, LOADCOMBINE_INVALID_ARGUMENT);
    EXPECT_EQ(error->kind, LOADCOMBINE_ERROR_UNSUPPORTED);
    EXPECT_THAT(error->message, testing::HasSubstr("this library is too old"));
  }
}

TEST(CInterface, GivesTheKindOfAnError) {
  const TempFolder folder;
  const std::string absent = folder.Write("w", "") + ".absent";
  const auto kind_of = [](const loadcombine_request& request, const loadcombine_spec& spec) {
    std::vector<c::Value> values;
    return loadcombine_error_kind_name(c::Load(request, {spec}, values)->kind);
  };
  EXPECT_STREQ(kind_of({.path = absent.c_str()}, kAnyTensor), "missing");
  EXPECT_STREQ(kind_of({.path = absent.c_str(), .fp16 = 3}, kAnyTensor), "other");
  EXPECT_STREQ(loadcombine_error_kind_name(LOADCOMBINE_ERROR_OVER_LIMIT), "over_limit");
  EXPECT_STREQ(loadcombine_error_kind_name(-1), "other");
  EXPECT_STREQ(loadcombine_error_kind_name(256 + LOADCOMBINE_ERROR_MISSING), "other");
}

TEST(CInterface, LoadsAModelOfWhichNothingIsKnown) {
  const TempFolder folder;
  const std::string file = FloatRecord({1, 2}) + VocabRecord({{"a", 7}});
  const std::string path =
      StringOf(std::filesystem::path(folder.Write("m.pdiparams", file)).replace_extension());
  for (loadcombine_request request :
       {loadcombine_request{.path = path.c_str()},
        loadcombine_request{.data = file.data(), .size = file.size()}}) {
    request.struct_size = sizeof(request);
    loadcombine_model* model = nullptr;
    ASSERT_EQ(loadcombine_load_model(&request, &model), nullptr);
    ASSERT_EQ(model->count, 2);
    EXPECT_STREQ(model->names[1], "1");
    EXPECT_EQ(static_cast<float*>(model->values[0]->data)[1], 2);
    EXPECT_EQ(model->values[1]->tokens[0].id, 7);
    loadcombine_model_free(model);
    EXPECT_EQ(c::Error(loadcombine_load_model(&request, nullptr))->code,
              LOADCOMBINE_INVALID_ARGUMENT);
  }
  const loadcombine_request cut{.struct_size = sizeof(cut), .data = file.data(), .size = 30};
  loadcombine_model* model = nullptr;
  EXPECT_EQ(c::Error(loadcombine_load_model(&cut, &model))->code, LOADCOMBINE_UNAVAILABLE);
  EXPECT_EQ(model, nullptr);
}

TEST(CInterface, TellsAFilesContentsFromItsName) {
  const std::string contents(1 << 20, 'x');
  std::vector<c::Value> values;
  EXPECT_STREQ(c::Load({.path = contents.c_str()}, {kAnyTensor}, values)->message,
               "cannot open a path of 1048576 bytes, which is too long; it may be the file's "
               "contents, given in place of its name");
}

TEST(CInterface, NamesAGpuThatIsNotThere) {
  EXPECT_EQ(loadcombine_can_use_cuda(999), 0);
  const std::string file = FloatRecord({1});
  loadcombine_cuda cuda{.device = 999};
  for (int round = 0; round < 2; ++round) {
    std::vector<c::Value> values;
    const c::Error error =
        c::Load({.data = file.data(), .size = file.size(), .cuda = &cuda}, {kAnyTensor}, values);
    EXPECT_THAT(error->message,
                testing::AnyOf(testing::HasSubstr("GPU"), testing::HasSubstr("CUDA")));
    cuda.allocate = [](void*, std::size_t) -> void* { std::abort(); };
  }
}

}  // namespace
}  // namespace loadcombine
