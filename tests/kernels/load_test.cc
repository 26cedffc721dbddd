// The load kernels on good input, and on wrong arguments.
#include <sstream>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

TEST(LoadCombine, ReadsARecordThatPaddleWrote) {
  const std::string record = "\0\0\0\0\1\0\0\0\0\0\0\0\x18\0\0\0\0\0\0\0"s + U64(0) + U64(1) +
                             U64(2) +
                             "\0\0\0\0\6\0\0\0\x08\x05\x10\x02\x10\x01\0\0\x80\x3f\0\0\0\x40"s;
  const DenseTensor tensor = LoadDense(record, 1).value()[0];
  EXPECT_EQ(tensor.dtype(), DataType::kFloat32);
  EXPECT_EQ(tensor.shape(), (Shape{2, 1}));
  EXPECT_EQ(tensor.lod(), (LoD{{0, 1, 2}}));
  EXPECT_EQ(PayloadOf(tensor), BytesOf<float>({1, 2}));
}

TEST(LoadCombine, ReadsEveryFormOfDescriptorThatProtobufAllows) {
  for (const std::string& descriptor : {
           "\x08\x15\x12\x02\x02\x03"s,                    // Packed dims.
           "\x10\x02\x12\x01\x03\x08\x15"s,                // Mixed, with the dtype last.
           "\x08\x05\x10\x02\x10\x03\x08\x15"s,            // Two dtypes; the last counts.
           "\x08\x15\x7a\x02hi\x10\x02\x78\x01\x10\x03"s,  // Unknown fields.
       }) {
    const DenseTensor tensor = LoadDense(HeaderWith(descriptor) + "abcdef", 1).value()[0];
    EXPECT_EQ(tensor.dtype(), DataType::kInt8);
    EXPECT_EQ(tensor.shape(), (Shape{2, 3}));
  }
}

TEST(LoadCombine, AlignsEveryOutput) {
  const std::string odd = DenseRecord(DataType::kInt8, {3}, "abc");
  const auto tensors = LoadDense(odd + odd + FloatRecord({}) + FloatRecord({1}), 4).value();
  for (const DenseTensor& tensor : tensors) {
    EXPECT_TRUE(tensor.initialized());
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data()) % kBufferAlignment, 0);
  }
}

TEST(LoadCombine, CastsIntegersTooAndKeepsTheLoD) {
  const std::string record = DenseRecord(DataType::kInt32, {2}, BytesOf<int>({1, -2}), {{0, 2}});
  const DenseTensor tensor = LoadDense(record, 1, /*fp16=*/true).value()[0];
  EXPECT_EQ(tensor.dtype(), DataType::kFloat16);
  EXPECT_EQ(tensor.lod(), (LoD{{0, 2}}));
  EXPECT_EQ(PayloadOf(tensor), BytesOf<std::uint16_t>({0x3c00, 0xc000}));
  EXPECT_TRUE(Fails(LoadDense(record + DenseRecord(DataType::kInt8, {1}, "x"), 2, /*fp16=*/true),
                    Code::kUnimplemented, {"record 1", "int8"}));
}

TEST(LoadCombine, RefusesWhatItCannotOpenOrFill) {
  const TempFolder folder;
  const std::string path = folder.Write("w", FloatRecord({1}));
  DenseTensor tensor;
  const auto load = [&](const std::string& from, const std::vector<DenseTensor*>& out) {
    return LoadCombineKernel<float>(kCpu, from, false, false, out);
  };
  EXPECT_TRUE(Fails(load(folder / "x", {&tensor}), Code::kUnavailable, {"/x:", "No such file"}));
  EXPECT_TRUE(
      Fails(load(StringOf(folder.path()), {&tensor}), Code::kUnavailable, {"Is a directory"}));
  EXPECT_TRUE(Fails(load(FloatRecord({1}), {&tensor}), Code::kUnavailable, {"model_from_memory"}));
  EXPECT_TRUE(Fails(LoadDense("", 1), Code::kUnavailable, {"empty"}));
  EXPECT_TRUE(Fails(load(path, {nullptr}), Code::kInvalidArgument, {"output 0", "null"}));
  EXPECT_TRUE(Fails(load(path, {}), Code::kInvalidArgument, {"no outputs"}));
  ASSERT_OK(load(folder.Write("empty", ""), {}));
}

TEST(LoadCombineVocab, ReplacesEachOutputInItsOwnMode) {
  Vocab nfd;
  nfd.Add("old", 9);
  Vocab exact(VocabMode::kByteExact);
  const std::string record = VocabRecord({{"\u00e9", 1}, {"\xff", 2}});
  ASSERT_OK(LoadCombineVocabKernel<float>(kCpu, record + record, true, true, {&nfd, &exact}));
  EXPECT_EQ(nfd.size(), 1);
  EXPECT_EQ(nfd.Find(L"e\u0301"), 1);
  EXPECT_EQ(nfd.dropped().size(), 1);
  EXPECT_EQ(exact.size(), 2);
  EXPECT_EQ(exact.Find(L"\u00e9"), 1);
}

TEST(LoadCombineExtended, ChoosesEachKindByWhatTheOutputHolds) {
  RawTensor empty;
  RawTensor dense;
  *dense.GetMutable<DenseTensor>() = FloatTensor({9});
  RawTensor boxed_vocab;
  boxed_vocab.GetMutable<Vocab>();
  Vocab vocab;
  const std::string file =
      FloatRecord({1}) + VocabRecord({{"a", 2}}) + FloatRecord({3}) + VocabRecord({{"b", 4}});
  ASSERT_OK(LoadCombineExtendedKernel<float>(kCpu, file, false, true,
                                             {&empty, &boxed_vocab, &dense, &vocab}));
  EXPECT_EQ(PayloadOf(*empty.Get<DenseTensor>()), BytesOf<float>({1}));
  EXPECT_EQ(boxed_vocab.Get<Vocab>()->Find("a"), 2);
  EXPECT_EQ(PayloadOf(*dense.Get<DenseTensor>()), BytesOf<float>({3}));
  EXPECT_EQ(vocab.Find("b"), 4);

  RawTensor other;
  other.GetMutable<int>();
  EXPECT_TRUE(Fails(LoadCombineExtendedKernel<float>(kCpu, file, false, true, {&empty, &other}),
                    Code::kInvalidArgument, {"output 1"}));
}

TEST(LoadParamsFromBuffer, ReadsFromTheStreamsPositionToItsEnd) {
  std::istringstream tensors("skip" + FloatRecord({1}));
  tensors.ignore(4);
  DenseTensor tensor;
  ASSERT_OK(LoadParamsFromBuffer<float>(kCpu, Place(), &tensors, false, {&tensor}));
  EXPECT_EQ(PayloadOf(tensor), BytesOf<float>({1}));
  EXPECT_EQ(tensors.peek(), EOF);

  std::istringstream tokens(VocabRecord({{"a", 1}}));
  Vocab vocab;
  ASSERT_OK(LoadParamsFromBuffer<float>(kCpu, Place(), &tokens, false, std::vector{&vocab}));
  EXPECT_EQ(vocab.Find("a"), 1);
}

TEST(LoadParamsFromBuffer, ReadsAStreamThatThrowsOnASeek) {
  struct Filter : PipeBuffer {
    using PipeBuffer::PipeBuffer;
    pos_type seekoff(off_type, std::ios::seekdir, std::ios::openmode) override {
      throw std::runtime_error("no random access");
    }
  } filter(FloatRecord({1}));
  std::istream stream(&filter);
  DenseTensor tensor;
  ASSERT_OK(LoadParamsFromBuffer<float>(kCpu, Place(), &stream, false, {&tensor}));
  EXPECT_EQ(PayloadOf(tensor), BytesOf<float>({1}));
}

TEST(LoadParamsFromBuffer, ReportsABadStreamOrPlace) {
  struct Throwing : std::streambuf {
    int_type underflow() override { throw std::runtime_error("wrong key"); }
  } throwing;
  DenseTensor tensor;
  const auto load = [&](std::istream* stream, const Place& place = {}) {
    return LoadParamsFromBuffer<float>(kCpu, place, stream, false, {&tensor});
  };
  std::istream stream(&throwing);
  EXPECT_TRUE(Fails(load(nullptr), Code::kInvalidArgument));
  EXPECT_TRUE(Fails(load(&stream, {"npu", 0}), Code::kInvalidArgument, {"npu:0"}));
  EXPECT_TRUE(Fails(load(&stream), Code::kUnknown, {"wrong key"}));
  stream.setstate(std::ios::failbit);
  EXPECT_TRUE(Fails(load(&stream), Code::kUnavailable));
}

}  // namespace
}  // namespace loadcombine
