#include "tests/support/support.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace loadcombine {

namespace fs = std::filesystem;

testing::AssertionResult HasError(const absl::Status& status, Code code,
                                  const std::vector<std::string>& parts) {
  if (status.code() != code) return testing::AssertionFailure() << status << " is not " << code;
  for (const std::string& part : parts) {
    if (std::string(status.message()).find(part) == std::string::npos) {
      return testing::AssertionFailure() << status << " lacks \"" << part << '"';
    }
  }
  return testing::AssertionSuccess();
}

std::string Varint(std::int64_t value) {
  std::string bytes;
  auto rest = static_cast<std::uint64_t>(value);
  for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
  return bytes + static_cast<char>(rest);
}

std::string Descriptor(int dtype_code, const Shape& shape) {
  std::string bytes = "\x08" + Varint(dtype_code);
  for (const std::int64_t dim : shape) bytes += "\x10" + Varint(dim);
  return bytes;
}

std::string HeaderWith(const std::string& descriptor, const LoD& lod) {
  std::string bytes = U32(0) + U64(lod.size());
  for (const auto& level : lod) bytes += U64(level.size() * 8) + BytesOf(level);
  return bytes + U32(0) + U32(descriptor.size()) + descriptor;
}

std::string DenseRecord(DataType dtype, const Shape& shape, const std::string& payload,
                        const LoD& lod) {
  return HeaderWith(Descriptor(static_cast<int>(dtype), shape), lod) + payload;
}

std::string FloatRecord(const std::vector<float>& values) {
  return DenseRecord(DataType::kFloat32, {std::ssize(values)}, BytesOf(values));
}

std::string VocabRecord(const Tokens& tokens) {
  std::string bytes = U64(tokens.size());
  for (const auto& [token, id] : tokens) bytes += U64(token.size()) + token + U32(id);
  return bytes;
}

std::string PayloadOf(const DenseTensor& tensor) {
  const auto* bytes = reinterpret_cast<const char*>(tensor.data());
  return {bytes, bytes + tensor.nbytes()};
}

DenseTensor FloatTensor(const std::vector<float>& values) {
  return DenseTensor::FromValues({std::ssize(values)}, values).value();
}

absl::StatusOr<std::vector<DenseTensor>> LoadDense(const std::string& bytes, std::size_t count,
                                                   bool fp16) {
  std::vector<DenseTensor> out(count);
  const absl::Status status =
      LoadCombineKernel<float>(CPUContext(), bytes, fp16, true, Pointers<DenseTensor>(out));
  if (!status.ok()) return status;
  return out;
}

absl::Status SaveFloats(const std::string& path, const std::vector<float>& values, bool overwrite) {
  const DenseTensor tensor = FloatTensor(values);
  return SaveCombineKernel<float>(kCpu, {&tensor}, path, overwrite, false, false, nullptr);
}

TempFolder::TempFolder() {
  std::random_device random;
  do path_ = fs::temp_directory_path() / ("loadcombine-test-" + std::to_string(random()));
  while (!fs::create_directory(path_));
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempFolder::Write(const std::string& name, const std::string& bytes) const {
  fs::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return *this / name;
}

std::string TempFolder::Read(const std::string& name) const {
  std::ostringstream bytes;
  bytes << std::ifstream(path_ / name, std::ios::binary).rdbuf();
  return bytes.str();
}

std::vector<std::string> TempFolder::List() const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(path_))
    names.push_back(StringOf(entry.path().filename()));
  std::sort(names.begin(), names.end());
  return names;
}

long OpenDescriptors() { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); }

void SetVariable(const char* name, const char* value) {
#ifdef _WIN32
  _putenv_s(name, value);
#else
  *value == 0 ? unsetenv(name) : setenv(name, value, /*overwrite=*/1);
#endif
}

void PrintTo(Route route, std::ostream* out) {
  constexpr std::array kNames = {"file", "memory", "string_stream", "file_stream", "pipe"};
  *out << kNames[static_cast<std::size_t>(route)];
}

absl::Status LoadVia(Route route, const std::string& bytes, std::vector<RawTensor>& out, bool fp16,
                     const Device& device) {
  const std::vector<ExtendedTensor*> outputs = Pointers<ExtendedTensor>(out);
  const auto from = [&](std::istream&& stream) {
    return LoadParamsFromBuffer<float>(device, device.GetPlace(), &stream, fp16, outputs);
  };
  if (route == Route::kMemory) {
    return LoadCombineExtendedKernel<float>(device, bytes, fp16, true, outputs);
  }
  if (route == Route::kStringStream) return from(std::istringstream(bytes));
  if (route == Route::kPipe) {
    PipeBuffer pipe(bytes);
    return from(std::istream(&pipe));
  }
  const TempFolder folder;
  const std::string path = folder.Write("model.pdiparams", bytes);
  if (route == Route::kFileStream) return from(std::ifstream(fs::path(path), std::ios::binary));
  return LoadCombineExtendedKernel<float>(device, path, fp16, false, outputs);
}

std::vector<RawTensor> OutputsFor(const std::string& kinds) {
  std::vector<RawTensor> outputs(kinds.size());
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] == 'v') *outputs[i].GetMutable<Vocab>() = Vocab(VocabMode::kByteExact);
  }
  return outputs;
}

}  // namespace loadcombine
