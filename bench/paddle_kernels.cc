// Paddle's side of the comparison: its own kernels, with no Python between them and the clock.
// bench/compare/inputs.py compiles this against the installed wheel.
#include "tests/differential/paddle_kernels.h"

#include <fcntl.h>

#include <map>

#include "bench/scratch_file.h"
#include "bench/serve.h"
#include "paddle/phi/core/raw_tensor.h"

namespace loadcombine::bench {
namespace {

std::uint64_t DigestOf(const phi::DenseTensor& tensor) {
  const std::size_t bytes = tensor.numel() * phi::SizeOf(tensor.dtype());
  return HashOf(bytes == 0 ? "" : tensor.data(), bytes);
}

// Without the ids: where tokens share a key, Paddle keeps any one's.
std::uint64_t DigestOf(const phi::Vocab& vocab) {
  std::uint64_t sum = 0;
  for (const auto& [token, id] : vocab) sum += HashOf(token.data(), token.size() * sizeof(wchar_t));
  return sum;
}

template <typename Output>
struct Outputs {
  explicit Outputs(std::size_t count) : values(count) {
    for (Output& value : values) pointers.push_back(&value);
  }
  // The result empties the outputs when it is destroyed.
  std::shared_ptr<void> Lease() {
    return {nullptr, [this](void*) {
              for (Output& value : values) value = Output();
            }};
  }
  std::uint64_t Digest() const {
    std::uint64_t sum = 0;
    for (const Output& value : values) sum += DigestOf(value);
    return sum;
  }

  std::vector<Output> values;
  std::vector<Output*> pointers;
};

void ServeDense(const std::string& from, std::size_t count, bool fp16, bool from_memory) {
  Outputs<phi::DenseTensor> out(count);
  Serve(
      [&] {
        phi::LoadCombineKernel<float>(PaddleCpu(), from, fp16, from_memory, out.pointers);
        for (const phi::DenseTensor& tensor : out.values) {
          if (tensor.numel() == 0) continue;
          TouchPages(tensor.data(), tensor.numel() * phi::SizeOf(tensor.dtype()));
        }
        return out.Lease();
      },
      [&](const auto&) { return out.Digest(); });
}

void ServeVocab(const std::string& path, std::size_t count) {
  Outputs<phi::Vocab> out(count);
  Serve(
      [&] {
        phi::LoadCombineVocabKernel<float>(PaddleCpu(), path, false, false, out.pointers);
        return out.Lease();
      },
      [&](const auto&) { return out.Digest(); });
}

void Sync(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY);
  if (fsync(file) != 0) throw std::runtime_error("cannot sync " + path.string());
  close(file);
}

// Paddle never syncs, so for equal durability that is done for it.
void ServeSave(const std::string& path, std::size_t count, bool sync) {
  Outputs<phi::DenseTensor> model(count);
  phi::LoadCombineKernel<float>(PaddleCpu(), path, false, false, model.pointers);
  const std::vector<const phi::DenseTensor*> in(model.pointers.begin(), model.pointers.end());
  Serve(
      [&] {
        auto file = std::make_unique<ScratchFile>();
        phi::RawTensor unused;
        phi::SaveCombineTensorKernel<float>(PaddleCpu(), in, file->path, true, false, false,
                                            &unused);
        if (sync) {
          Sync(file->path);
          Sync(file->path.parent_path());
        }
        return file;
      },
      [](const auto& file) { return HashOfFile(file->path); });
}

}  // namespace

// Returns the exit status.
extern "C" int serve_paddle_kernel(const char* job, const char* path, std::size_t count) try {
  const std::map<std::string, std::function<void()>> jobs = {
      {"kernel", [&] { ServeDense(path, count, false, false); }},
      {"fp16", [&] { ServeDense(path, count, true, false); }},
      {"memory", [&] { ServeDense(BytesOf(path), count, false, true); }},
      {"vocab", [&] { ServeVocab(path, count); }},
      {"save", [&] { ServeSave(path, count, false); }},
      {"save_synced", [&] { ServeSave(path, count, true); }},
  };
  jobs.at(job)();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace loadcombine::bench
