// What the machine can do with a model's bytes when no format is in the way: bench_limits JOB FILE.
// The environment sets HUGE_PAGES and DEPTH. Plain reads are those of `loadcombine bench`.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "bench/scratch_file.h"
#include "bench/serve.h"
#include "cli/bench/plain_read.h"
#include "core/cast/numbers.h"
#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine::bench {
namespace {

constexpr std::size_t kChunk = 2 << 20;
constexpr std::size_t kSmallChunk = 512 << 10;
constexpr int kPopulateWrite = 23;

using Way = cli::PlainReader::Way;
using Memory = std::shared_ptr<std::byte>;

std::size_t Setting(const char* name, std::size_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoul(text);
}

// Allocates whole chunks, and touches no page.
Memory Fresh(std::size_t bytes) {
  const std::size_t size = bytes + 2 * kChunk;
  void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  madvise(mapping, size, Setting("HUGE_PAGES", 1) != 0 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(mapping) + -reinterpret_cast<std::uintptr_t>(mapping) % kChunk,
          [=](std::byte*) { munmap(mapping, size); }};
}

using Step = std::function<void(std::size_t at, std::size_t bytes, std::size_t thread)>;

void InChunks(std::size_t bytes, std::size_t threads, const Step& step) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&](std::size_t thread) {
    for (std::size_t at = 0; (at = next.fetch_add(kChunk)) < bytes;) {
      step(at, std::min(kChunk, bytes - at), thread);
    }
  };
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) others.emplace_back(work, others.size() + 1);
  work(0);
}

Memory Fill(std::size_t bytes, std::size_t threads,
            const std::function<void(std::byte* to, std::size_t at, std::size_t bytes)>& fill) {
  Memory memory = Fresh(bytes);
  InChunks(bytes, threads, [&](std::size_t at, std::size_t count, std::size_t) {
    madvise(memory.get() + at, count, kPopulateWrite);
    fill(memory.get() + at, at, count);
  });
  TouchPages(memory.get(), bytes);
  return memory;
}

// On one thread, since a file system lets one write into a file at a time.
void ServeWrites(const Memory& from, std::size_t size, bool sync) {
  Serve([&] {
    auto scratch = std::make_unique<ScratchFile>();
    const int file = open(scratch->path.c_str(), O_WRONLY | O_CREAT, 0600);
    fallocate(file, 0, 0, static_cast<off_t>(size));
    InChunks(size, 1, [&](std::size_t at, std::size_t bytes, std::size_t) {
      if (write(file, from.get() + at, bytes) != static_cast<ssize_t>(bytes)) std::abort();
      if (sync) sync_file_range(file, static_cast<off_t>(at), 0, SYNC_FILE_RANGE_WRITE);
    });
    if (sync) fsync(file);
    close(file);
    return scratch;
  });
}

// One file, or the shards in a folder.
cli::PlainReader ReaderOf(const std::filesystem::path& path) {
  if (!is_directory(path)) return cli::PlainReader::For({path}).value();
  std::vector<std::filesystem::path> shards;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    if (entry.path().extension() == ".safetensors") shards.push_back(entry.path());
  }
  return cli::PlainReader::For(shards).value();
}

Memory ReadIntoFresh(const cli::PlainReader& reader, cli::PlainReader::Options options) {
  Memory memory = Fresh(reader.output_bytes());
  options.prepare = [&](std::size_t at, std::size_t bytes) {
    madvise(memory.get() + at, bytes, kPopulateWrite);
    return absl::OkStatus();
  };
  OrThrow(reader.ReadInto(memory.get(), options));
  TouchPages(memory.get(), reader.output_bytes());
  return memory;
}

// Into pages that exist: a module's, or those that the heap gives a small model.
void ServeRereads(const cli::PlainReader& reader) {
  constexpr std::size_t kMinLargeBytes = 16 << 20;
  const std::size_t size = reader.output_bytes();
  const cli::PlainReader::Options options{
      .threads = size < kChunk ? 1 : UsableCpus(),
      .chunk_bytes = size < kMinLargeBytes ? kSmallChunk : kChunk};
  const Memory to = ReadIntoFresh(reader, {.threads = options.threads});
  Serve([&] {
    OrThrow(reader.ReadInto(to.get(), options));
    return true;
  });
}

// Returns whether `job` is a plain read.
bool RunPlainRead(const std::string& job, const char* path) {
  const cli::PlainReader reader = ReaderOf(path);
  if (job == "read") {
    Serve([&] { return ReadIntoFresh(reader, {.threads = UsableCpus()}); });
  } else if (job == "direct" || job == "cache") {
    const Way way = job == "direct" ? Way::kDirect : Way::kIntoCache;
    Serve([&] { return ReadIntoFresh(reader, {.threads = Setting("DEPTH", 8), .way = way}); });
  } else if (job == "reread") {
    ServeRereads(reader);
  } else {
    return false;
  }
  return true;
}

void Run(const std::string& job, const char* path) {
  if (RunPlainRead(job, path)) return;

  const bool is_direct = job == "device";
  const int file = open(path, O_RDONLY | (is_direct ? O_DIRECT : 0));
  if (file < 0) throw std::system_error(errno, std::generic_category(), path);
  const std::size_t size = std::filesystem::file_size(path) / 8192 * 8192;
  const std::size_t threads = is_direct ? Setting("DEPTH", 8) : UsableCpus();
  const auto read = [&](std::byte* to, std::size_t at, std::size_t bytes) {
    if (pread(file, to, bytes, static_cast<off_t>(at)) != static_cast<ssize_t>(bytes)) std::abort();
  };
  const auto read_and_cast = [&](std::byte* to, std::size_t at, std::size_t bytes) {
    constexpr std::size_t kStep = 128 << 10;
    alignas(4096) std::array<std::byte, 2 * kStep> floats;
    for (std::size_t done = 0; done < bytes; done += kStep) {
      const std::size_t halves = std::min(kStep, bytes - done);
      read(floats.data(), 2 * (at + done), 2 * halves);
      CastFloats(DataType::kFloat32, floats.data(), DataType::kFloat16, to + done, halves / 2);
    }
  };
  const std::map<std::string, std::function<void()>> jobs = {
      {"cast", [&] { Serve([&] { return Fill(size / 2, threads, read_and_cast); }); }},
      {"memcpy",
       [&] {
         const Memory from = Fill(size, threads, read);
         Serve([&] {
           return Fill(size, threads, [&](std::byte* to, std::size_t at, std::size_t bytes) {
             std::memcpy(to, from.get() + at, bytes);
           });
         });
       }},
      {"write", [&] { ServeWrites(Fill(size, threads, read), size, false); }},
      {"write_synced", [&] { ServeWrites(Fill(size, threads, read), size, true); }},
      // Keeps nothing, so no page is faulted in.
      {"device",
       [&] {
         const Memory slots = Fill(threads * kChunk, 1, [](auto...) {});
         Serve([&] {
           InChunks(size, threads, [&](std::size_t at, std::size_t bytes, std::size_t thread) {
             read(slots.get() + thread * kChunk, at, bytes);
           });
           return true;
         });
       }},
  };
  jobs.at(job)();
}

}  // namespace
}  // namespace loadcombine::bench

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: bench_limits JOB FILE");
  loadcombine::bench::Run(argv[1], argv[2]);
} catch (const loadcombine::StatusError& error) {
  std::cerr << error.status() << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
