// Damaged input gives an error by every route, and leaves the outputs as they were.
#include <absl/strings/str_replace.h>

#include <numeric>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

class Damage : public testing::TestWithParam<Route> {
 protected:
  static absl::Status Load(const std::string& bytes, const std::string& kinds = "d") {
    std::vector<RawTensor> out = OutputsFor(kinds);
    absl::Status status = LoadVia(GetParam(), bytes, out);
    for (std::size_t i = 0; i < kinds.size() && !status.ok(); ++i) {
      EXPECT_TRUE(kinds[i] == 'v' ? out[i].Get<Vocab>()->empty() : out[i].empty())
          << "output " << i;
    }
    return status;
  }
};

INSTANTIATE_TEST_SUITE_P(EveryRoute, Damage, testing::ValuesIn(kRoutes));

std::string MixedFile() {
  return DenseRecord(DataType::kInt16, {2, 1}, "abcd", {{0, 1, 2}}) +
         VocabRecord({{"one", 1}, {"two", 2}}) + FloatRecord({}) + FloatRecord({1, 2, 3});
}

TEST_P(Damage, ACutAtAnyLength) {
  const std::string file = MixedFile();
  ASSERT_OK(Load(file, "dvdd"));
  for (std::size_t length = 0; length < file.size(); ++length) {
    ASSERT_TRUE(Fails(Load(file.substr(0, length), "dvdd"), Code::kUnavailable)) << length;
  }
  const std::string vocab = VocabRecord({{"one", 1}, {"two", 2}});
  for (std::size_t length = 0; length < vocab.size(); ++length) {
    ASSERT_TRUE(Fails(Load(vocab.substr(0, length), "v"), Code::kUnavailable)) << length;
  }
}

TEST_P(Damage, AChangedByteNeverCrashesAndInAVersionOrCountIsAlwaysCaught) {
  const std::string file = MixedFile();
  for (std::size_t at = 0; at < file.size(); ++at) {
    for (const int flip : {0x01, 0x80}) {
      std::string changed = file;
      changed[at] = static_cast<char>(changed[at] ^ flip);
      const absl::Status status = Load(changed, "dvdd");
      constexpr std::size_t kFirstLoDOffset = 20;
      EXPECT_TRUE(!status.ok() || at >= kFirstLoDOffset) << at;
    }
  }
}

TEST_P(Damage, ACutInTheLastPayloadSaysWhereAndHowMuch) {
  const std::string file = FloatRecord({1}) + FloatRecord({1, 2, 3});
  EXPECT_TRUE(Fails(Load(file.substr(0, file.size() - 5), "dd"), Code::kUnavailable,
                    {"record 1 at offset 28", "needs 12 bytes at offset 52", "only 7 remain"}));
}

TEST_P(Damage, TooFewOrTooManyRecords) {
  const std::string record = FloatRecord({1});
  EXPECT_TRUE(Fails(Load(record, "dd"), Code::kUnavailable, {"after 1 record", "2 were asked"}));
  EXPECT_TRUE(Fails(Load(record + record + record, "dd"), Code::kUnavailable,
                    {"has 3 records", "2 were asked", "offset 56"}));
  EXPECT_TRUE(Fails(Load(record + "\1"), Code::kUnavailable, {"1 byte left over at offset 28"}));
}

TEST_P(Damage, BadVersions) {
  const std::string record = FloatRecord({1});
  EXPECT_TRUE(
      Fails(Load(U32(1) + record.substr(4)), Code::kInvalidArgument, {"record version is 1"}));
  EXPECT_TRUE(Fails(Load(record.substr(0, 12) + U32(2) + record.substr(16)), Code::kInvalidArgument,
                    {"tensor version is 2"}));
}

TEST_P(Damage, BadDescriptors) {
  EXPECT_TRUE(Fails(Load(std::string(16, '\0') + U32(-1)), Code::kInvalidArgument, {"negative"}));
  EXPECT_TRUE(Fails(Load(std::string(64, '\0')), Code::kInvalidArgument, {"all zeros"}));
  EXPECT_TRUE(Fails(Load(HeaderWith("\x08\x05\x10")), Code::kInvalidArgument, {"protobuf"}));
  for (const std::string& wide :
       {Varint(1LL << 32 | 0x10) + "\1", "\x12" + Varint(1LL << 32 | 1) + "\1"}) {
    EXPECT_TRUE(
        Fails(Load(HeaderWith("\x08\x15" + wide) + "x"), Code::kInvalidArgument, {"protobuf"}));
  }
  EXPECT_TRUE(Fails(Load(HeaderWith("\x10\x01")), Code::kInvalidArgument, {"no dtype"}));
  EXPECT_TRUE(Fails(Load(HeaderWith(Descriptor(99, {}))), Code::kInvalidArgument, {"code 99"}));
  EXPECT_TRUE(Fails(Load(HeaderWith(Descriptor(27, {}))), Code::kUnimplemented, {"code 27"}));
}

TEST_P(Damage, BadShapes) {
  const auto load = [](const Shape& shape) {
    return Load(HeaderWith(Descriptor(21, shape)) + "x");
  };
  ASSERT_OK(load(Shape(9, 1)));
  EXPECT_TRUE(Fails(load(Shape(10, 1)), Code::kUnimplemented, {"rank 10"}));
  EXPECT_TRUE(Fails(load({-1, -1}), Code::kFailedPrecondition, {"negative"}));
  EXPECT_TRUE(Fails(load({1LL << 32, 1LL << 32}), Code::kInvalidArgument, {"overflows"}));
}

TEST_P(Damage, BadLoD) {
  EXPECT_TRUE(Fails(Load(DenseRecord(DataType::kInt8, {2}, "ab", {{0, 9}})), Code::kInvalidArgument,
                    {"LoD level 0 ends at 9"}));
  EXPECT_TRUE(Fails(Load(U32(0) + U64(1) + U64(9) + std::string(40, '\0')), Code::kInvalidArgument,
                    {"multiple of 8"}));
  EXPECT_TRUE(Fails(Load(U32(0) + U64(1ULL << 60)), Code::kInvalidArgument, {"LoD levels"}));
}

TEST_P(Damage, HugeClaimsAreDamageAndNotALackOfMemory) {
  EXPECT_TRUE(Fails(Load(HeaderWith(Descriptor(5, {1LL << 50})) + "abcd"), Code::kUnavailable));
  EXPECT_TRUE(Fails(Load(HeaderWith(Descriptor(5, {1LL << 60})) + "abcd"), Code::kUnavailable));
  EXPECT_TRUE(Fails(Load(U32(0) + U64(1) + U64(1ULL << 60) + U64(0)), Code::kUnavailable));
  EXPECT_TRUE(Fails(Load(U64(1ULL << 62) + U64(1) + "a" + U32(0), "v"), Code::kUnavailable));
}

TEST_P(Damage, WhatDecryptionLeavesIsNamed) {
  const std::string file = MixedFile();
  for (int count = 1; count <= 16; ++count) {
    EXPECT_TRUE(Fails(Load(file + std::string(count, static_cast<char>(count)), "dvdd"),
                      Code::kUnavailable, {"PKCS#7"}));
    EXPECT_TRUE(
        Fails(Load(file + std::string(count, '\0'), "dvdd"), Code::kUnavailable, {"padding"}));
  }
  std::mt19937_64 random(1);
  for (int i = 0; i < 100; ++i) {
    const std::string scrambled = RandomBytes(random, 1000);
    EXPECT_TRUE(Fails(Load(scrambled), Code::kInvalidArgument, {"wrong key"})) << i;
    EXPECT_THAT(
        std::string(Load(scrambled.substr(0, scrambled.find('\0')).substr(0, 500)).message()),
        testing::AnyOf(testing::HasSubstr("C string"), testing::HasSubstr("text file")))
        << i;
  }
  EXPECT_TRUE(Fails(Load(std::string(file.c_str())), Code::kUnavailable, {"C string"}));  // NOLINT
}

TEST_P(Damage, ATextModeCopyIsNamed) {
  std::string payload(256, '\0');
  std::iota(payload.begin(), payload.end(), '\0');
  const std::string file = DenseRecord(DataType::kInt8, {256}, payload) + FloatRecord({1});
  const auto cause = [](const std::string& bytes) {
    return std::string(Load(bytes, "dd").message());
  };
  const auto replaced = [&](const std::string& from, const std::string& to) {
    return absl::StrReplaceAll(file, {{from, to}});
  };
  EXPECT_THAT(cause(replaced("\n", "\r\n")), testing::HasSubstr("copied in text mode"));
  std::string decoded = file.substr(0, file.find("\x7f\x80") + 1);
  for (int i = 0; i < 128; ++i) decoded += "\ufffd";
  EXPECT_THAT(cause(decoded), testing::HasSubstr("replacement characters"));
  for (const std::size_t length : {40, 200})
    EXPECT_THAT(cause(file.substr(0, length)), testing::Not(testing::HasSubstr("text mode")));
}

TEST_P(Damage, ARecordOfTheOtherKindIsAMismatch) {
  const std::string vocab = VocabRecord({{"one", 1}, {"two", 2}});
  const std::string tensor = FloatRecord({1});
  for (const std::string& rest : {std::string(), tensor}) {
    const std::string more = rest.empty() ? "" : "d";
    const absl::Status as_tensor = Load(vocab + rest, "d" + more);
    EXPECT_TRUE(Fails(as_tensor, Code::kInvalidArgument, {"a vocabulary where a tensor"}));
    EXPECT_EQ(ErrorKindOf(as_tensor), ErrorKind::kMismatched);

    const absl::Status as_vocab = Load(tensor + rest, "v" + more);
    EXPECT_TRUE(Fails(as_vocab, Code::kUnavailable, {"a tensor where a vocabulary"}));
    EXPECT_EQ(ErrorKindOf(as_vocab), ErrorKind::kMismatched);
  }
  EXPECT_TRUE(Load(VocabRecord({}) + tensor, "vd").ok());
}

TEST_P(Damage, AForeignFileIsNamedForWhatItIs) {
  for (const auto& [bytes, verdict] : std::vector<std::pair<std::string, std::string>>{
           {"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 1234\n", "1234 bytes"},
           {"<!DOCTYPE html><title>404</title>", "HTML"},
           {"[PAD]\n[UNK]\nthe\n", "text file"},
           {"\x80\x04\x95 and so on"s, "pickle"},
           {"\x1f\x8b\x08\0 and so on"s, "gzip"},
           {"\x0a\x04\x08\0\x10\x01"s, "program"},
           {"\r\n\x04\x08\0\x10\x01"s, "program that was copied in text mode"},
           {"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"s, "PNG"},
           {"Salted__\x01\x02\x03\x04\x05\x06\x07\x08", "OpenSSL"},
           {U64(2) + "{\"\0"s, "safetensors"},
       }) {
    EXPECT_TRUE(Fails(Load(bytes), Code::kInvalidArgument, {verdict}));
  }
}

}  // namespace
}  // namespace loadcombine
