// Writes a model, and times its way from the page cache onto cuda:0.
#include <absl/strings/str_format.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iostream>

#include "bench/gpu/methods.h"
#include "bench/workloads.h"
#include "core/status.h"

namespace loadcombine::bench {
namespace {

constexpr int kRounds = 3;
constexpr int kNoGpu = 77;  // The status that test harnesses read as skipped.

struct Row {
  Method method;
  std::vector<double> seconds;
  std::size_t pinned_bytes = 0;
  absl::Status status;

  double median() const { return seconds[seconds.size() / 2]; }
};

std::vector<Method> OurMethods(const std::filesystem::path& path) {
  const UploadPolicy usual = CUDAOptions().upload;
  std::vector<Method> methods;
  const auto add = [&](const std::string& detail, const UploadPolicy& policy,
                       Fp16 fp16 = Fp16::kOff, std::size_t threads = 0) {
    methods.push_back(Ours("loadcombine" + detail, path, policy, fp16, threads));
  };
  add("", usual);
  add(", with nothing pinned yet", usual);
  methods.back().warm_ups = 0;
  add(", fp16 on the host", usual, Fp16::kFloating);
  add(", fp16 on the device", {usual.slot_bytes, usual.pack_bytes, true}, Fp16::kFloating);
  for (const std::size_t mib : {1, 2, 8})
    add(Cat(", slots of ", mib, " MiB"), {mib << 20, usual.pack_bytes});
  for (const std::size_t mib : {0, 256})
    add(Cat(", packs of ", mib, " MiB"), {usual.slot_bytes, mib << 20});
  for (const std::size_t threads : {4, 8, 32})
    add(Cat(", ", threads, " threads"), usual, Fp16::kOff, threads);
  return methods;
}

absl::Status CheckBytes(const std::vector<Value>& loaded, const std::vector<Value>& written) {
  LC_ASSIGN_OR_RETURN(const CUDAContext gpu, CUDAContext::Create());
  std::vector<std::byte> fetched;
  for (std::size_t i = 0; i < written.size(); ++i) {
    const auto& expected = std::get<DenseTensor>(written[i]);
    fetched.resize(expected.nbytes());
    LC_RETURN_IF_ERROR(
        gpu.CopyToHost(fetched.data(), std::get<DenseTensor>(loaded.at(i)).data(), fetched.size()));
    LC_RETURN_IF_ERROR(gpu.Wait());
    if (std::memcmp(fetched.data(), expected.data(), fetched.size()) != 0) {
      return DataLoss("tensor ", i, " differs on the device");
    }
  }
  return absl::OkStatus();
}

absl::Status Time(Row& row) {
  CUDAContext::ReleasePinnedMemory();
  const std::size_t pinned_before = CUDAContext::PinnedBytes();
  for (int i = 0; i < row.method.warm_ups; ++i) LC_RETURN_IF_ERROR(row.method.run().status());
  const auto start = std::chrono::steady_clock::now();
  const auto loaded = row.method.run();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  row.seconds.insert(std::upper_bound(row.seconds.begin(), row.seconds.end(), elapsed.count()),
                     elapsed.count());
  row.pinned_bytes = std::max(row.pinned_bytes, CUDAContext::PinnedBytes() - pinned_before);
  // Also to stderr at once, for a run that does not get to its end.
  std::cerr << row.method.name << ": " << elapsed.count() << " s\n";
  return loaded.status();
}

// The first row is the limit, and the second the baseline.
void Print(const std::vector<Row>& rows, double bytes) {
  if (dlsym(dlopen("libcuda.so.1", RTLD_NOW), "simulated_cuda_controls") != nullptr) {
    std::cout << "This is the simulated device: the figures say nothing about a GPU.\n\n";
  }
  std::cout << absl::StrFormat("%.2f GB of float32, cached. Median and range of %d rounds.\n\n",
                               bytes / 1e9, kRounds)
            << "| Method | GB/s of the file | Of the limit | Over the baseline | Pinned MiB |\n"
            << "|---|---:|---:|---:|---:|\n";
  for (const Row& row : rows) {
    if (!row.status.ok()) {
      std::cout << "| " << row.method.name << " | failed: " << row.status.message() << " | | | |\n";
      continue;
    }
    std::cout << absl::StrFormat(
        "| %s | %.1f (%.1f to %.1f) | %.0f%% | %.1fx | %d |\n", row.method.name,
        bytes / row.median() / 1e9, bytes / row.seconds.back() / 1e9,
        bytes / row.seconds.front() / 1e9, 100 * rows[0].median() / row.median(),
        rows[1].median() / row.median(), row.pinned_bytes >> 20);
  }
}

absl::Status Compare(const std::filesystem::path& path, double gigabytes) {
  LC_ASSIGN_OR_RETURN(const std::vector<Value> written,
                      Decoder(static_cast<std::uint64_t>(gigabytes * 1e9)));
  LC_RETURN_IF_ERROR(Save(RefsTo(written), path, {.sync = false}));
  LC_ASSIGN_OR_RETURN(const Model model, OpenModel(path));
  LC_ASSIGN_OR_RETURN(const std::vector<Record> records, BuildIndex(model));
  std::uint64_t bytes = 0;
  for (const Record& record : records) bytes += record.bytes;

  LC_ASSIGN_OR_RETURN(const Method limit, PinnedCopy(bytes));
  std::vector<Row> rows = {{limit}, {OneAtATime(records)}};
  for (const Method& method : OurMethods(path)) rows.push_back({method});
  {
    LC_ASSIGN_OR_RETURN(const std::vector<Value> loaded, rows[2].method.run());
    LC_RETURN_IF_ERROR(CheckBytes(loaded, written));
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Row& row : rows) row.status.Update(Time(row));
  }
  LC_RETURN_IF_ERROR(rows[0].status);
  LC_RETURN_IF_ERROR(rows[1].status);
  Print(rows, static_cast<double>(bytes));
  for (const Row& row : rows) LC_RETURN_IF_ERROR(row.status);
  return absl::OkStatus();
}

}  // namespace
}  // namespace loadcombine::bench

// NOLINTNEXTLINE(bugprone-exception-escape): only the unwinding of pthread_exit is let through.
int main(int argc, char** argv) {
  if (const auto gpu = loadcombine::CUDAContext::Create(); !gpu.ok()) {
    std::cerr << gpu.status().message() << '\n';
    return loadcombine::bench::kNoGpu;
  }
  if (argc == 1) return 0;  // Only asked whether there is a GPU.
  if (argc != 3) {
    std::cerr << "usage: gpu_bench [FILE_TO_WRITE GIGABYTES]\n";
    return 2;
  }
  const absl::Status status = loadcombine::WithoutExceptions(
      [&] { return loadcombine::bench::Compare(argv[1], std::strtod(argv[2], nullptr)); });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
