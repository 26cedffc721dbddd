// The source suite: its checks, and the rule that each one tests.
#include <algorithm>
#include <array>

#include "core/platform/file_descriptor.h"
#include "loadcombine/testing/compare.h"
#include "testing/check.h"
#include "testing/round_trip.h"

namespace loadcombine_testing {
namespace {

using namespace loadcombine;
using Maker = const internal::SourceMaker;

constexpr std::size_t kSampleBytes = 600'001;

std::shared_ptr<ByteSource> OpenWith(Maker& maker, const std::string& bytes) {
  return WithContext(Cat("the traits' Open() of ", Counted(bytes.size(), "byte")), [&] {
    std::shared_ptr<ByteSource> source = OrThrow(maker.open(bytes));
    Require(source != nullptr, "it gave null");
    return source;
  });
}

// A source, and the bytes that it should give.
class SampleSource {
 public:
  explicit SampleSource(Maker& maker, std::size_t size = kSampleBytes) {
    std::mt19937_64 random(size);
    bytes_ = RandomBytes(random, size);
    source_ = OpenWith(maker, bytes_);
  }

  ByteSource* operator->() const { return source_.get(); }
  std::span<const std::byte> bytes() const { return AsBytes(bytes_); }
  void Close() { source_.reset(); }

  void RequireRead(std::uint64_t offset, std::size_t count) const {
    RequireRange("Read", &ByteSource::Read, offset, count);
  }
  void RequirePeek(std::uint64_t offset, std::size_t count) const {
    RequireRange("Peek", &ByteSource::Peek, offset, count);
  }
  void RequireSkip(std::uint64_t offset) const {
    WithContext(Cat("SkipTo(", offset, ") in ", Counted(bytes_.size(), "byte")), [&] {
      const std::uint64_t reached = OrThrow(source_->SkipTo(offset));
      const std::uint64_t expected = std::min<std::uint64_t>(offset, bytes_.size());
      Require(reached == expected, "it returned ", reached, ", not ", expected);
    });
  }

 private:
  void RequireRange(const char* name, decltype(&ByteSource::Read) call, std::uint64_t offset,
                    std::size_t count) const {
    constexpr std::size_t kGuard = 67;
    constexpr std::byte kFiller{0xee};
    const auto rest = bytes().subspan(std::min<std::uint64_t>(offset, bytes_.size()));
    const auto expected = rest.first(std::min(count, rest.size()));
    std::vector<std::byte> buffer(count + 2 * kGuard, kFiller);
    const std::span<std::byte> out = std::span(buffer).subspan(kGuard, count);

    WithContext(
        Cat(name, " of ", Counted(count, "byte"), " at offset ", offset, " of ", bytes_.size()),
        [&] {
          const std::size_t got = OrThrow((*source_.*call)(offset, out));
          Require(got == expected.size(), "it returned ", got, ", not ", expected.size());
          RequireSameBytes(out.first(got), expected);
          for (const auto guard :
               {std::span(buffer).first(kGuard), std::span(buffer).last(kGuard)}) {
            Require(std::ranges::count(guard, kFiller) == kGuard, "it wrote outside `out`");
          }
        });
  }

  std::string bytes_;
  std::shared_ptr<ByteSource> source_;
};

constexpr std::array<std::size_t, 4> kSampleSizes = {0, 1, 4096, kSampleBytes};

void CheckSourceSize(Maker& maker) {
  for (const std::size_t size : kSampleSizes) {
    const SampleSource source(maker, size);
    const std::optional<std::uint64_t> told = source->size();
    Require(told.value_or(size) == size, "size() is ", told.value_or(0), ", not ", size);
    source.RequireRead(0, size);
    Require(source->size() == told, "size() changed after a read");
  }
}

void CheckReadsInOrder(Maker& maker) {
  constexpr std::array<std::size_t, 7> kSteps = {1, 0, 7, 4096, 65'537, 300'000, 13};
  for (const std::size_t size : kSampleSizes) {
    const SampleSource source(maker, size);
    for (std::size_t i = 0, at = 0; at < size; at += kSteps[i++ % kSteps.size()]) {
      source.RequireRead(at, kSteps[i % kSteps.size()]);
    }
    source.RequireRead(size, 1);
    source.RequireRead(size, 4096);
  }
}

void CheckReadsOfAnyRange(Maker& maker) {
  const SampleSource source(maker);
  if (!source->size()) SkipCheck("the source cannot seek");

  std::mt19937_64 random(1);
  for (int i = 0; i < 40; ++i) {
    const std::uint64_t offset = random() % kSampleBytes;
    source.RequireRead(offset, random() % (i % 4 == 0 ? 200'000 : 100));
  }
  source.RequireRead(kSampleBytes - 1, 2);
  // The last would land inside the source if an offset were cut to 32 bits.
  for (const std::uint64_t beyond : {0ULL, 1ULL, (1ULL << 32) - kSampleBytes}) {
    source.RequireRead(kSampleBytes + beyond, 16);
  }
  source.RequireRead(0, kSampleBytes + 1);
}

// As a load does: it peeks at a header, skips it, and reads or skips the payload.
void CheckPeeksAndSkips(Maker& maker) {
  const SampleSource source(maker);
  source.RequirePeek(0, 16);
  source.RequirePeek(0, 4096);
  source.RequirePeek(5000, 10);
  source.RequireSkip(20);
  source.RequirePeek(20, 8);
  source.RequireRead(20, 10'000);
  source.RequireSkip(400'000);
  source.RequirePeek(400'000, 100);
  source.RequireRead(400'000, 50);
  source.RequireRead(400'050, 100);
  source.RequireSkip(kSampleBytes - 5);
  source.RequirePeek(kSampleBytes - 5, 100);
  source.RequireRead(kSampleBytes - 5, 100);
  source.RequireSkip(kSampleBytes);
  source.RequirePeek(kSampleBytes, 1);

  SampleSource(maker, 4096).RequireSkip(5000);
}

void CheckSourceThreads(Maker& maker) {
  constexpr std::size_t kThreads = 4;
  const SampleSource source(maker);
  if (!source->size()) {
    for (std::size_t i = 0; i < kThreads; ++i) {
      OnThreads(1, [&](std::size_t) { source.RequireRead(i * 1000, 1000); });
    }
    return;
  }

  OnThreads(kThreads, [&](std::size_t thread) {
    std::mt19937_64 random(thread);
    for (int i = 0; i < 50; ++i) {
      const std::uint64_t offset = random() % kSampleBytes;
      source.RequireRead(offset, 1 + random() % 100'000);
    }
  });
}

void CheckFastPaths(Maker& maker) {
  SampleSource source(maker);
  const std::byte* memory = source->memory();
  const std::optional<FileRegion> region = source->file_region();
  const std::optional<Buffer> mapping = source->Map();
  if (memory == nullptr && !region && !mapping) {
    SkipCheck("the source has no memory(), Map() or file_region()");
  }
  Require(source->size().has_value(), "a source that has one of them has no size()");

  if (memory != nullptr) {
    WithContext("memory()", [&] { RequireSameBytes({memory, kSampleBytes}, source.bytes()); });
  }
  if (region) {
    WithContext("file_region()", [&] {
      std::vector<std::byte> bytes(kSampleBytes);
      const FileDescriptor file = OrThrow(FileDescriptor::DuplicateToRead(region->descriptor));
      bytes.resize(OrThrow(file.Read(region->start, bytes)));
      RequireSameBytes(bytes, source.bytes());
    });
  }
  if (!mapping) return;

  const auto require_mapped = [&](const char* which, const Buffer& buffer) {
    WithContext(which, [&] { RequireSameBytes({buffer.data(), buffer.size()}, source.bytes()); });
  };
  require_mapped("Map()", *mapping);
  const Buffer second = source->Map().value_or(Buffer());
  Require(second.data() != mapping->data(), "Map() gave the same mapping twice");
  const std::vector<std::byte> start(mapping->data(), mapping->data() + 16);
  mapping->data()[0] ^= std::byte{0xff};
  WithContext("after a write to a mapping", [&] {
    RequireSameBytes({second.data(), std::min(second.size(), start.size())}, start);
    source.RequireRead(0, 16);
  });
  source.Close();
  require_mapped("a mapping that has outlived its source", second);
}

void CheckChangeIsReported(Maker& maker) {
  if (!maker.change) SkipCheck("the traits have no Change()");
  const SampleSource source(maker);
  source.RequireRead(0, kSampleBytes);
  OrThrow(Annotate("before any change", source->CheckUnchanged()));

  maker.change();
  const absl::Status status = source->CheckUnchanged();
  Require(!status.ok(), "it succeeded after the traits' Change()");
  Require(ErrorKindOf(status) == ErrorKind::kChanged, "its failure is of the kind \"",
          NameOf(ErrorKindOf(status)), "\": ", status.message());
}

void CheckSourceLoads(Maker& maker) {
  const SavedModel model(ModelOptions{.tensors = 17, .large_bytes = 1 << 20});
  const auto require_load = [&](const char* how, const std::string& file, LoadMode mode) {
    WithContext(how, [&] {
      const Loaded loaded =
          OrThrow(Load(ModelIn(OpenWith(maker, file)), {.mode = mode, .threads = 4}));
      RequireLoaded(loaded.values, model.values, Device());
    });
  };
  require_load("loading a plain file", model.plain, LoadMode::kAuto);
  require_load("mapping an indexed file", model.indexed, LoadMode::kMap);
  require_load("reading an indexed file directly", model.indexed, LoadMode::kDirect);
  WithContext("streaming", [&] {
    RequireLoaded(StreamAll(ModelIn(OpenWith(maker, model.indexed)), {}), model.values, Device());
  });

  const std::string cut = model.indexed.substr(0, model.indexed.size() / 2);
  const absl::Status status = Load(ModelIn(OpenWith(maker, cut))).status();
  Require(ErrorKindOf(status) == ErrorKind::kTruncated, "half of a file gave ",
          status.ok() ? "no error" : status.message());
}

constexpr std::array<Check<Maker>, 8> kSourceChecks = {{
    {"KnowsItsSize", "size() is the number of bytes that Read() gives, or always nothing.",
     CheckSourceSize},
    {"ReadsInOrder", "Read() fills `out`, and its count is short only at the end of the source.",
     CheckReadsInOrder},
    {"ReadsAnyRange", "A source with a size() reads at any offset, and gives 0 bytes past its end.",
     CheckReadsOfAnyRange},
    {"PeeksAndSkips",
     "What Peek() gives can be read again, and SkipTo() returns its offset, or the source's size "
     "if that is less. A source without a size() overrides both.",
     CheckPeeksAndSkips},
    {"TakesCallsFromOtherThreads",
     "Read() may be called from any thread, and from several at once if there is a size().",
     CheckSourceThreads},
    {"FastPathsGiveTheSameBytes",
     "memory(), file_region() and Map() give the bytes that Read() does. Each mapping is new and "
     "private, and may outlive the source.",
     CheckFastPaths},
    {"ReportsAChange",
     "CheckUnchanged() fails with ErrorKind::kChanged once the bytes have changed.",
     CheckChangeIsReported},
    {"Loads", "A model loads from the source in every mode, and a part of one is truncated.",
     CheckSourceLoads},
}};

}  // namespace

std::vector<std::string_view> internal::SourceCheckNames() { return NamesIn(kSourceChecks); }

internal::Outcome internal::RunSourceCheck(std::string_view name, const SourceMaker& maker) {
  const Check<Maker>& check = CheckNamed(kSourceChecks, name);
  return OutcomeOf(check.rule, [&] { check.run(maker); });
}

}  // namespace loadcombine_testing
