// What the C++ tests share. Records are assembled here by hand, from docs/internals/file-format.md,
// so that no expectation comes from the library's own writer.
#pragma once

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <random>
#include <streambuf>
#include <string>
#include <utility>
#include <vector>

#include "core/platform/paths.h"
#include "loadcombine/loadcombine.h"
#include "loadcombine/testing/matchers.h"

#define ASSERT_OK(expression) ASSERT_EQ(::loadcombine::StatusOf(expression), absl::OkStatus())

// For what qemu-user cannot show. release/checks/aarch64 sets the variable.
#define SKIP_IF_EMULATED(reason) \
  if (std::getenv("LOADCOMBINE_EMULATED") != nullptr) GTEST_SKIP() << (reason)

namespace loadcombine {

using Code = absl::StatusCode;
using std::string_literals::operator""s;

inline constexpr CPUContext kCpu;

#ifdef LOADCOMBINE_SANITIZED
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// True if `status` has this code, and its message all these parts.
testing::AssertionResult HasError(const absl::Status& status, Code code,
                                  const std::vector<std::string>& parts);
template <typename Result>
testing::AssertionResult Fails(const Result& result, Code code,
                               const std::vector<std::string>& parts = {}) {
  return HasError(StatusOf(result), code, parts);
}

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  return {bytes, bytes + values.size() * sizeof(T)};
}
inline std::string U32(std::uint32_t value) { return BytesOf<std::uint32_t>({value}); }
inline std::string U64(std::uint64_t value) { return BytesOf<std::uint64_t>({value}); }
std::string Varint(std::int64_t value);
using loadcombine_testing::RandomBytes;

std::string Descriptor(int dtype_code, const Shape& shape);
std::string HeaderWith(const std::string& descriptor, const LoD& lod = {});
std::string DenseRecord(DataType dtype, const Shape& shape, const std::string& payload,
                        const LoD& lod = {});
std::string FloatRecord(const std::vector<float>& values);
using Tokens = std::vector<std::pair<std::string, std::int32_t>>;
std::string VocabRecord(const Tokens& tokens);

// Also right for the test device, whose memory the host can in fact read.
std::string PayloadOf(const DenseTensor& tensor);
DenseTensor FloatTensor(const std::vector<float>& values);

template <typename Pointee, typename T>
std::vector<Pointee*> Pointers(std::vector<T>& items) {
  std::vector<Pointee*> pointers;
  pointers.reserve(items.size());
  for (T& item : items) pointers.push_back(&item);
  return pointers;
}

// LoadCombineKernel on bytes in memory.
absl::StatusOr<std::vector<DenseTensor>> LoadDense(const std::string& bytes, std::size_t count,
                                                   bool fp16 = false);

// SaveCombineKernel of one tensor.
absl::Status SaveFloats(const std::string& path, const std::vector<float>& values,
                        bool overwrite = true);

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return StringOf(path_ / name); }
  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const;
  std::string Read(const std::string& name) const;
  std::vector<std::string> List() const;

 private:
  std::filesystem::path path_;
};

long OpenDescriptors();

// An empty value removes the environment variable.
void SetVariable(const char* name, const char* value);

// A stream buffer that cannot seek.
class PipeBuffer : public std::streambuf {
 public:
  explicit PipeBuffer(std::string bytes) : bytes_(std::move(bytes)) {
    setg(bytes_.data(), bytes_.data(), bytes_.data() + bytes_.size());
  }

 private:
  std::string bytes_;
};

// The ways that bytes can reach a kernel.
enum class Route { kFile, kMemory, kStringStream, kFileStream, kPipe };
inline constexpr std::array kRoutes = {Route::kFile, Route::kMemory, Route::kStringStream,
                                       Route::kFileStream, Route::kPipe};

void PrintTo(Route route, std::ostream* out);

// The extended kernel, or LoadParamsFromBuffer for the routes that are streams.
absl::Status LoadVia(Route route, const std::string& bytes, std::vector<RawTensor>& out,
                     bool fp16 = false, const Device& device = {});

// One output for each letter: 'd' is left empty, and 'v' holds an empty byte-exact Vocab.
std::vector<RawTensor> OutputsFor(const std::string& kinds);

}  // namespace loadcombine
