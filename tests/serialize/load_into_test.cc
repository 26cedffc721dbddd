// Filling the caller's tensors.
#include <cstring>
#include <numeric>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string NamedFile(const std::vector<std::pair<std::string, DenseTensor>>& tensors) {
  Index index;
  std::vector<Value> values;
  for (const auto& [name, tensor] : tensors) {
    index.names.emplace_back(name);
    values.emplace_back(tensor);
  }
  return SaveToMemory(RefsTo(values), {.index = index}).value();
}

Model ModelInMemory(std::string bytes) { return {{{OwnMemory(std::move(bytes), "model")}}}; }

template <typename T>
TargetTensor TargetOver(std::string name, std::vector<T>& values) {
  return {std::move(name),
          kDataTypeOf<T>.value_or(DataType::kBool),
          {std::ssize(values)},
          values.data()};
}

// Its memory is the host's, but every byte must pass through its copy calls.
struct CopyingContext : CPUContext {
  static Place GetPlace() { return {"copying", 0}; }
};
constexpr CopyingContext kCopying;

class Filling : public testing::Test {
 protected:
  const std::string file_ = NamedFile({{"a", FloatTensor({1, 2})}, {"b", FloatTensor({3, 4, 5})}});
  const Model model_ = ModelInMemory(file_);
  std::vector<float> a_ = {0, 0};
  std::vector<float> b_ = {0, 0, 0};
};

TEST_F(Filling, GoesByNameAndCastsToEachTarget) {
  std::vector<std::uint16_t> halves(2);
  std::vector<double> doubles(3);
  const std::vector<TargetTensor> targets = {
      TargetOver("b", doubles), {"a", DataType::kBFloat16, {2}, halves.data(), {}, kCopying}};
  Progress last;
  const auto note = [&](const Progress& progress) {
    last = progress;
    return true;
  };
  const Filled filled = LoadInto(model_, targets, {.load = {.progress = note}}).value();
  EXPECT_THAT(halves, ElementsAre(0x3f80, 0x4000));
  EXPECT_THAT(doubles, ElementsAre(3, 4, 5));
  EXPECT_EQ(filled.checked_bytes, 20);
  EXPECT_EQ(last.done, 20);
  EXPECT_EQ(last.total, 20);
}

TEST_F(Filling, AWrongModelChangesNothing) {
  bool was_told = false;
  const auto refuses = [&](const Model& model, const TargetTensor& second,
                           const std::string& cause) {
    const std::vector<TargetTensor> targets = {TargetOver("a", a_), second};
    const absl::Status status =
        LoadInto(model, targets, {.before_writing = [&](const Filled&) { was_told = true; }})
            .status();
    EXPECT_THAT(std::string(status.message()), testing::HasSubstr(cause));
    EXPECT_THAT(std::string(status.message()), testing::Not(testing::HasSubstr("partly")));
    EXPECT_THAT(a_, ElementsAre(0, 0)) << cause;
    EXPECT_FALSE(was_told);
    return ErrorKindOf(status);
  };
  const auto as = [&](const Shape& shape, const Shape& strides = {}) {
    return TargetTensor{"b", DataType::kFloat32, shape, b_.data(), strides};
  };

  EXPECT_EQ(refuses(model_, TargetOver("c", b_), "model: the model lacks c; no target takes b"),
            ErrorKind::kMismatched);
  EXPECT_EQ(refuses(model_, as({1, 3}), "its shape is [3], but the target's is [1, 3]"),
            ErrorKind::kMismatched);
  EXPECT_EQ(refuses(ModelInMemory(file_.substr(0, file_.size() - 1)), as({3}), "record 1"),
            ErrorKind::kTruncated);
  refuses(model_, TargetOver("a", b_), "two targets have the name");
  refuses(model_, as({3}, {0}), "its elements may share memory");
  refuses(model_, as({3}, {1, 1}), "do not have the rank");
  refuses(model_, as({3}, {INT64_MIN}), "are too large");
  refuses(model_, as({-3}), "target \"b\"");
  refuses(model_, {"b", DataType::kFloat32, {3}}, "it has no memory");
  std::vector<std::complex<float>> complex(3);
  refuses(model_, TargetOver("b", complex), "no cast from float32 to complex64");
  std::vector<std::uint8_t> flags(3);
  refuses(model_, {"b", DataType::kBool, {3}, flags.data()},
          "element 0 is 3 as float32, which bool cannot hold");

  PipeBuffer cut(file_.substr(0, file_.size() - 1));
  std::istream pipe(&cut);
  EXPECT_EQ(refuses(Model{{{OpenStream(pipe).value()}}}, as({3}), "record 1"),
            ErrorKind::kTruncated);
}

TEST_F(Filling, RefusesAVocabularyAndACastOfItsOwn) {
  const std::vector<TargetTensor> targets = {TargetOver("0", a_)};
  EXPECT_TRUE(Fails(LoadInto(ModelInMemory(VocabRecord({{"x", 1}})), targets),
                    Code::kInvalidArgument, {"a vocab cannot fill a tensor"}));
  EXPECT_TRUE(Fails(LoadInto(model_, targets, {.load = {.dtype = DataType::kFloat16}}),
                    Code::kInvalidArgument, {"the targets give the dtypes"}));
}

TEST_F(Filling, WithoutStrictItListsTheOddNames) {
  const std::vector<TargetTensor> targets = {TargetOver("c", b_), TargetOver("a", a_)};
  const Filled filled = LoadInto(model_, targets, {.strict = false}).value();
  EXPECT_THAT(filled.missing, ElementsAre("c"));
  EXPECT_THAT(filled.unexpected, ElementsAre("b"));
  EXPECT_THAT(a_, ElementsAre(1, 2));
  EXPECT_THAT(b_, ElementsAre(0, 0, 0));
}

TEST_F(Filling, ALaterFailureSaysThatTargetsMayBeWritten) {
  std::string damaged = file_;
  damaged.back() ^= 1;
  int told = 0;
  const std::vector<TargetTensor> targets = {TargetOver("a", a_), TargetOver("b", b_)};
  EXPECT_TRUE(Fails(
      LoadInto(ModelInMemory(damaged), targets, {.before_writing = [&](const Filled&) { ++told; }}),
      Code::kDataLoss, {"(b)", "checksum", "the targets may be partly written"}));
  EXPECT_EQ(told, 1);
}

TEST_F(Filling, TakesARanksShard) {
  std::vector<float> last(1);
  const std::vector<TargetTensor> targets = {TargetOver("a", a_),
                                             {"b", DataType::kFloat32, {}, last.data()}};
  ASSERT_OK(LoadInto(model_, targets, {.load = {.selection = {{}, {1, 2, {{"b", 0}}}}}}));
  EXPECT_THAT(last, ElementsAre(5));
}

TEST_F(Filling, OtherCastsMustKeepEveryValue) {
  const auto cast = []<typename From, typename To>(const std::vector<From>& from,
                                                   std::vector<To> to) {
    const DenseTensor stored = DenseTensor::FromValues({std::ssize(from)}, from).value();
    std::vector<To> found(to.size());
    const std::vector<TargetTensor> targets = {TargetOver("x", found)};
    return LoadInto(ModelInMemory(NamedFile({{"x", stored}})), targets).ok() && found == to;
  };
  using I64 = std::vector<std::int64_t>;
  using U64s = std::vector<std::uint64_t>;
  EXPECT_TRUE(cast(I64{-7, 1 << 30}, std::vector<std::int32_t>{-7, 1 << 30}));
  EXPECT_TRUE(cast(std::vector<float>{-2, 0}, I64{-2, 0}));
  EXPECT_TRUE(cast(I64{1 << 24}, std::vector<float>{1 << 24}));
  EXPECT_TRUE(cast(U64s{INT64_MAX}, I64{INT64_MAX}));
  EXPECT_TRUE(cast(std::vector<double>{-0x1p63}, I64{INT64_MIN}));
  EXPECT_FALSE(cast(I64{(1 << 24) + 1}, std::vector<float>{1 << 24}));
  EXPECT_FALSE(cast(std::vector<std::uint16_t>{0x3f80}, std::vector<float>{0x3f80}));
  EXPECT_FALSE(cast(std::vector<std::complex<double>>{1}, std::vector<double>{1}));
  EXPECT_FALSE(cast(I64{(std::int64_t{1} << 60) + 1}, std::vector<double>{0x1p60}));
  EXPECT_FALSE(cast(I64{-1}, U64s{UINT64_MAX}));
  EXPECT_FALSE(cast(std::vector<float>{0.5}, I64{0}));
  EXPECT_FALSE(cast(std::vector<float>{NAN}, I64{0}));
}

TEST_F(Filling, TiedTargetsNeedOneNameAndAreWrittenOnce) {
  const std::vector<TargetTensor> targets = {TargetOver("tied", a_),
                                             TargetOver("a", a_),
                                             TargetOver("b", b_),
                                             {"part", DataType::kFloat32, {2}, b_.data(), {2}}};
  EXPECT_THAT(LoadInto(model_, targets).value().missing, IsEmpty());

  const Model both =
      ModelInMemory(NamedFile({{"a", FloatTensor({1, 2})}, {"tied", FloatTensor({8, 9})}}));
  EXPECT_EQ(LoadInto(both, std::span(targets).first(2)).value().records.size(), 1);
  EXPECT_THAT(a_, ElementsAre(1, 2));
}

TEST_F(Filling, ATargetInTheGapsOfAnotherIsStillMissing) {
  const std::vector<TargetTensor> targets = {{"a", DataType::kFloat32, {2}, b_.data(), {2}},
                                             {"tied", DataType::kFloat32, {2}, b_.data(), {2}},
                                             {"gap", DataType::kFloat32, {1}, &b_[1]}};
  EXPECT_THAT(LoadInto(model_, targets, {.strict = false}).value().missing, ElementsAre("gap"));
}

// A view of a larger block, with its axes in any order, with gaps, and with some reversed.
TargetTensor RandomView(std::mt19937_64& random, std::int64_t max_size, DataType dtype,
                        std::string& memory) {
  TargetTensor view{.dtype = dtype, .shape = Shape(1 + random() % 3)};
  view.strides.resize(view.shape.size());
  std::vector<std::size_t> order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);

  std::int64_t stride = 1;
  auto first = static_cast<std::int64_t>(random() % 50);
  for (const std::size_t axis : order) {
    view.shape[axis] = 1 + static_cast<std::int64_t>(random() % max_size);
    if (random() % 4 == 0) ++stride;
    const bool is_reversed = random() % 4 == 0;
    view.strides[axis] = is_reversed ? -stride : stride;
    if (is_reversed) first += stride * (view.shape[axis] - 1);
    stride *= view.shape[axis];
  }
  view.data = &memory.at(first * SizeOf(dtype));
  return view;
}

// The definition: element by element, in row-major order.
void AssignElements(const TargetTensor& view, const std::string& payload, char* first) {
  const auto item = static_cast<std::int64_t>(SizeOf(view.dtype));
  for (std::int64_t i = 0; i < std::ssize(payload) / item; ++i) {
    std::int64_t offset = 0;
    std::int64_t rest = i;
    for (std::size_t axis = view.shape.size(); axis-- > 0; rest /= view.shape[axis])
      offset += rest % view.shape[axis] * view.strides[axis];
    std::memcpy(first + offset * item, &payload[i * item], item);
  }
}

TEST_F(Filling, OverlappingViewsEndAsIfAssignedInOrder) {
  constexpr std::array kTypes = {DataType::kUInt8, DataType::kFloat16, DataType::kFloat32,
                                 DataType::kInt64, DataType::kComplex128};
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const std::int64_t max_size = seed < 55 ? 9 : 70;  // The large ones span several chunks.
    const DataType dtype = kTypes.at(seed % kTypes.size());
    std::string memory((50 + 3 * max_size * max_size * max_size) * SizeOf(dtype), '.');
    std::string expected = memory;

    std::vector<TargetTensor> targets;
    std::vector<std::pair<std::string, DenseTensor>> stored;
    for (const char* name : {"x", "y", "z"}) {
      TargetTensor& view = targets.emplace_back(RandomView(random, max_size, dtype, memory));
      view.name = name;
      if (seed % 2 == 1) view.device = kCopying;
      const std::string payload = RandomBytes(random, ByteSize(dtype, view.shape).value());
      AssignElements(view, payload, &expected[static_cast<char*>(view.data) - memory.data()]);
      stored.emplace(
          stored.begin(), name,
          DenseTensor::FromBytes(dtype, view.shape, std::as_bytes(std::span(payload))).value());
    }
    ASSERT_OK(LoadInto(ModelInMemory(NamedFile(stored)), targets, {.load = {.threads = 3}}));
    ASSERT_TRUE(memory == expected) << "seed " << seed;
  }
}

TEST_F(Filling, FillsLargeTensorsFromAFileInEveryMode) {
  std::mt19937_64 random(1);
  const std::string payload = RandomBytes(random, std::size_t{1031} * 773 * 4);
  const std::string record = DenseRecord(DataType::kFloat32, {1031, 773}, payload);
  const TempFolder folder;
  const Model model = OpenModel(folder.Write("w", record + FloatRecord({}) + record)).value();
  std::string transposed(payload.size(), 0);
  AssignElements({.shape = {1031, 773}, .strides = {1, 1031}}, payload, transposed.data());

  for (const LoadMode mode : {LoadMode::kAuto, LoadMode::kMap, LoadMode::kDirect}) {
    Buffer untouched = CPUContext::Allocate(payload.size()).value();
    std::string second(payload.size(), 0);
    const std::vector<TargetTensor> targets = {
        {"0", DataType::kFloat32, {1031, 773}, untouched.data()},
        {"1", DataType::kFloat32, {0}},
        {"2", DataType::kFloat32, {1031, 773}, second.data(), {1, 1031}}};
    ASSERT_OK(LoadInto(model, targets, {.load = {.mode = mode}}));
    EXPECT_EQ(std::memcmp(untouched.data(), payload.data(), payload.size()), 0);
    EXPECT_TRUE(second == transposed);
  }
}

}  // namespace
}  // namespace loadcombine
