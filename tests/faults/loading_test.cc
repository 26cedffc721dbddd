// Every way of loading, under every fault.
#include <sys/syscall.h>
#include <unistd.h>

#include "core/platform/platform.h"
#include "core/status.h"
#include "kernels/c/handles.h"
#include "loadcombine/convert/diff.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/convert/vocab_file.h"
#include "serialize/io/prefetcher.h"
#include "tests/faults/fault_loop.h"
#include "tests/support/archives.h"
#include "tests/support/program_builder.h"

namespace loadcombine {
namespace {

// Its memory is the host's under another name, so that loads go through the staging ring.
struct HeapDevice : CPUContext {
  static Place GetPlace() { return {"heap", 0}; }
};

std::string StoredFormOf(const DenseTensor& tensor) {
  return DenseRecord(tensor.dtype(), tensor.shape(), PayloadOf(tensor), tensor.lod());
}

std::string StoredFormOf(const Vocab& vocab) {
  Tokens tokens;
  for (const auto& [key, id] : vocab) tokens.emplace_back(ToUtf8(key).value_or(""), id);
  return VocabRecord(tokens);
}

std::string StoredFormOf(const SelectedRows& selected) { return StoredFormOf(selected.value); }

class Loading : public testing::TestWithParam<Fault> {
 protected:
  std::string RandomRecord(std::int64_t floats) {
    return DenseRecord(DataType::kFloat32, {floats}, RandomBytes(random_, 4 * floats));
  }

  // `load` fills `outputs_`, which must stay blank if it fails.
  void LoopKernel(const std::string& kinds, const std::string& expected,
                  const std::function<absl::Status()>& load) {
    const auto collect = [&] {
      std::string stored;
      for (const RawTensor& output : raw_) {
        if (const auto* tensor = output.Get<DenseTensor>()) stored += StoredFormOf(*tensor);
        if (const auto* vocab = output.Get<Vocab>(); vocab != nullptr && !vocab->empty()) {
          stored += StoredFormOf(*vocab);
        }
      }
      raw_ = OutputsFor(kinds);
      outputs_ = Pointers<ExtendedTensor>(raw_);
      return stored;
    };
    collect();
    RunFaultLoop({load, collect, expected}, GetParam());
  }

  // What counts is each value after its name, and then the digest if there is one.
  void LoopLoad(const std::string& expected, const std::function<absl::StatusOr<Loaded>()>& load) {
    Loaded loaded;
    const auto run = [&] {
      absl::StatusOr<Loaded> result = load();
      if (result.ok()) std::swap(loaded, *result);
      return result.status();
    };
    const auto collect = [&] {
      const Loaded taken = std::exchange(loaded, {});
      std::string stored = taken.digest;
      for (std::size_t i = 0; i < taken.values.size() && taken.digest.empty(); ++i) {
        stored += taken.records[i].name.value_or("");
        stored +=
            std::visit([](const auto& value) { return StoredFormOf(value); }, taken.values[i]);
      }
      return stored;
    };
    RunFaultLoop({run, collect, expected}, GetParam());
  }

  void LoopPath(const std::string& expected, const std::filesystem::path& path,
                const LoadOptions& options = {}) {
    LoopLoad(expected, [&]() -> absl::StatusOr<Loaded> {
      const absl::StatusOr<Model> model = OpenAnyModel(path);
      if (!model.ok()) return model.status();
      return Load(*model, options);
    });
  }

  std::string Indexed(const std::string& plain) {
    const Loaded loaded = Load(Model{{{OpenMemory(plain)}}}).value();
    return SaveToMemory(RefsTo(loaded.values), {.index = Index{{}, {{"key", "value"}}}}).value();
  }

  std::mt19937_64 random_{1};
  const TempFolder folder_;
  const std::string a_ = DenseRecord(DataType::kFloat32, {2}, "12345678", {{0, 1, 2}});
  const std::string b_ = RandomRecord(10'000);
  const std::string vocab_ = VocabRecord({{"one", 1}, {"a token too long to be inline", 2}});
  const std::string mixed_ = a_ + vocab_ + b_;
  const std::string named_ = "a" + a_ + "b" + b_;
  const std::string protobuf_ = Block(DenseVar("a", {2}) + DenseVar("b", {10'000}));
  const std::string json_ =
      JsonProgram(JsonParameter("a", "[2]") + "," + JsonParameter("b", "[10000]"));
  std::vector<RawTensor> raw_;
  std::vector<ExtendedTensor*> outputs_;
};

INSTANTIATE_TEST_SUITE_P(Faults, Loading,
                         testing::Values(kFailedRead, kFailedFileCall, kFailedAllocation,
                                         kFailedThread, kShortTransfer, kInterruption, kRefusal));

TEST_P(Loading, TheKernelFromAFile) {
  const std::string file = mixed_ + RandomRecord(600'000);
  const std::string path = folder_.Write("w", file);
  LoopKernel("dvdd", file,
             [&] { return LoadCombineExtendedKernel<float>(kCpu, path, false, false, outputs_); });
}

TEST_P(Loading, IntoTheCallersTensors) {
  const std::string large = RandomBytes(random_, 1'200'000);
  const std::filesystem::path path =
      folder_.Write("w", FloatRecord({1, -2}) + DenseRecord(DataType::kInt8, {2, 2}, "abcd") +
                             DenseRecord(DataType::kInt8, {2}, "ef") +
                             DenseRecord(DataType::kInt8, {1'200'000}, large));
  const std::string expected =
      BytesOf<std::uint16_t>({0x3c00, 0xc000}) + "acbd" + BytesOf<std::int16_t>({'e', 'f'}) + large;
  std::string memory(expected.size(), '.');
  const HeapDevice device;
  const std::vector<TargetTensor> targets = {
      {"0", DataType::kFloat16, {2}, &memory[0], {}, device},
      {"1", DataType::kInt8, {2, 2}, &memory[4], {1, 2}, device},
      {"2", DataType::kInt16, {2}, &memory[8]},
      {"3", DataType::kInt8, {1'200'000}, &memory[12]}};

  // Once writing has begun, a failure may leave anything.
  bool may_hold_anything = false;
  const LoadIntoOptions options{.before_writing = [&](const Filled&) { may_hold_anything = true; },
                                .load = {.threads = 2}};
  const auto run = [&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(const Model model, OpenModel(path));
    LC_RETURN_IF_ERROR(LoadInto(model, targets, options).status());
    may_hold_anything = false;
    return absl::OkStatus();
  };
  const auto collect = [&] {
    std::string held = std::exchange(may_hold_anything, false) ? "" : memory;
    std::ranges::fill(memory, '.');
    return held;
  };
  RunFaultLoop({run, collect, expected, {"", memory}}, GetParam());
}

TEST_P(Loading, AsAStream) {
  const std::filesystem::path path = folder_.Write("w", Indexed(mixed_));
  std::vector<Value> values;
  values.reserve(3);
  const auto run = [&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(const Model model, OpenModel(path));
    LC_ASSIGN_OR_RETURN(ValueStream stream, ValueStream::Open(model, {}, 1000));
    while (true) {
      LC_ASSIGN_OR_RETURN(std::optional<StreamedValue> next, stream.Next());
      if (!next) return absl::OkStatus();
      values.push_back(std::move(next->value));
    }
  };
  const auto collect = [&] {
    std::string stored;
    for (const Value& value : values)
      stored += std::visit([](const auto& held) { return StoredFormOf(held); }, value);
    values.clear();
    return stored;
  };
  RunFaultLoop({run, collect, mixed_, {"", a_, a_ + vocab_}}, GetParam());
}

// A whole cold load is too large for the loop, so these are the steps that only it takes.
TEST_P(Loading, TheStepsOfAColdLoad) {
  const std::shared_ptr<ByteSource> source = OpenFile(folder_.Write("w", b_)).value();
  const int descriptor = source->file_region().value_or(FileRegion{}).descriptor;
  std::string bytes(b_.size(), '.');
  const auto run = [&] {
    return WithoutExceptions([&] {
      CountUncached(descriptor, std::array<std::uint64_t, 1>{0});
      const std::optional<Prefetcher> prefetcher = Prefetcher::For(*source);
      std::vector<PrefetchThreads::Range> ranges;
      if (prefetcher) ranges.push_back({&*prefetcher, 0, bytes.size()});
      const PrefetchThreads threads(ranges);
      return source->Read(0, std::as_writable_bytes(std::span(bytes))).status();
    });
  };
  const std::string blank = bytes;
  RunFaultLoop({run, [&] { return std::exchange(bytes, blank); }, b_, {blank}}, GetParam());
}

TEST_P(Loading, MappedAndVerified) {
  LoopPath(mixed_, folder_.Write("w", Indexed(mixed_)),
           {.mode = LoadMode::kMap, .verify_mapped = true});
}

TEST_P(Loading, TheKernelFromMemoryWithACast) {
  const std::string file = FloatRecord({1, -2}) + vocab_;
  LoopKernel(
      "dv", DenseRecord(DataType::kFloat16, {2}, BytesOf<std::uint16_t>({0x3c00, 0xc000})) + vocab_,
      [&] { return LoadCombineExtendedKernel<float>(kCpu, file, true, true, outputs_); });
}

TEST_P(Loading, TheKernelOntoADevice) {
  const std::string path = folder_.Write("w", mixed_);
  const HeapDevice device;
  LoopKernel("dvd", mixed_, [&] {
    return LoadCombineExtendedKernel<float>(device, path, false, false, outputs_);
  });
}

TEST_P(Loading, TheCInterface) {
  const std::string path = folder_.Write("w", Indexed(a_ + vocab_));
  const std::array<loadcombine_spec, 2> specs = {
      {{"a", LOADCOMBINE_DENSE, LOADCOMBINE_ANY, nullptr},
       {"v", LOADCOMBINE_VOCAB, LOADCOMBINE_ANY, nullptr}}};
  const loadcombine_request request{
      .struct_size = sizeof(request), .path = path.c_str(), .specs = specs.data(), .count = 2};
  std::array<loadcombine_value*, 2> values{};
  const auto run = [&] {
    const c::Error error(loadcombine_load(&request, values.data()));
    if (!error) return absl::OkStatus();
    const auto code = static_cast<Code>(error->code);
    return absl::Status(code, code == Code::kResourceExhausted ? "" : error->message);
  };
  const auto collect = [&] {
    const c::Value tensor(std::exchange(values[0], nullptr));
    const c::Value vocab(std::exchange(values[1], nullptr));
    return (tensor ? std::string(static_cast<char*>(tensor->data), tensor->bytes) : "") +
           (vocab ? std::to_string(vocab->token_count) : "");
  };
  RunFaultLoop({run, collect, "123456782"}, GetParam());
}

TEST_P(Loading, APipe) {
  const std::string file = Indexed(mixed_);
  ASSERT_LT(file.size(), 65536) << "more than a pipe holds";
  std::array<int, 2> ends{};
  LoopLoad(mixed_, [&]() -> absl::StatusOr<Loaded> {
    // Straight to the kernel, around the faults.
    syscall(SYS_pipe2, ends.data(), 0);
    syscall(SYS_write, ends[1], file.data(), file.size());
    syscall(SYS_close, ends[1]);
    auto loaded = WithoutExceptions([&]() -> absl::StatusOr<Loaded> {
      LC_ASSIGN_OR_RETURN(const auto source, OpenDescriptor(ends[0], "pipe"));
      return Load(Model{{{source}}});
    });
    syscall(SYS_close, ends[0]);
    return loaded;
  });
}

TEST_P(Loading, AFolderWithAProtobufProgram) {
  folder_.Write("m.pdmodel", protobuf_);
  folder_.Write("m.pdiparams", a_ + b_);
  LoopPath(named_, folder_.path());
}

TEST_P(Loading, AFileBesideAJsonProgram) {
  folder_.Write("m.json", json_);
  LoopPath(named_, folder_.Write("m.pdiparams", a_ + b_));
}

TEST_P(Loading, APrefixWithBothPrograms) {
  folder_.Write("m.json", json_);
  folder_.Write("m.pdmodel", protobuf_);
  folder_.Write("m.pdiparams", a_ + b_);
  LoopPath(named_, folder_ / "m");
}

TEST_P(Loading, AFileForEachVariable) {
  folder_.Write("a", a_);
  folder_.Write("b", b_);
  LoopPath(named_, folder_.Write("__model__", protobuf_));
}

TEST_P(Loading, SelectedRowsWithNoProgram) {
  const std::string values = FloatRecord({1, 2});
  LoopPath(values,
           folder_.Write("w", U32(0) + U64(2) + U64(7) + U64(3) + U64(10) + values.substr(12)));
}

TEST_P(Loading, Mapped) {
  LoopPath(mixed_, folder_.Write("w", Indexed(mixed_)), {.mode = LoadMode::kMap});
}

TEST_P(Loading, AroundTheCacheOnThreeThreads) {
  const std::string file = a_ + RandomRecord(2'200'000);
  LoopPath(file, folder_.Write("w", Indexed(file)), {.mode = LoadMode::kDirect, .threads = 3});
}

TEST_P(Loading, IntoHugePages) {
  const std::string file = RandomRecord(4'300'000);
  const std::string path = folder_.Write("w", file);
  LoopKernel("d", file,
             [&] { return LoadCombineExtendedKernel<float>(kCpu, path, false, false, outputs_); });
}

// On one thread, since the calls of threads that fetch in the background come in no fixed order.
TEST_P(Loading, FromARemoteSource) {
  struct RemoteFile final : ByteSource {
    explicit RemoteFile(const std::shared_ptr<ByteSource>& file) : ByteSource(file->name(), file) {}
    std::optional<std::uint64_t> size() const override { return upstream().size(); }
    absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
      return upstream().Read(offset, out);
    }
    bool is_remote() const override { return true; }
  };
  const std::string file = mixed_ + RandomRecord(30'000);
  const Model model{{{std::make_shared<RemoteFile>(OpenFile(folder_.Write("w", file)).value())}}};
  LoopLoad(file, [&] { return Load(model, {.threads = 1}); });
}

TEST_P(Loading, OneRanksShard) {
  const std::string file = a_ + DenseRecord(DataType::kInt8, {2, 4}, "abcdefgh");
  const Selection selection{.only = {{"1"}}, .sharding = {1, 2, {{"[1]", 1}}}};
  LoopPath(DenseRecord(DataType::kInt8, {2, 2}, "cdgh"), folder_.Write("w", file),
           {.selection = selection});
}

TEST_P(Loading, Verifying) {
  const Model model{{{OpenFile(folder_.Write("w", mixed_)).value()}}};
  const std::string twin = Indexed(mixed_);
  LoopLoad(Verify(Model{{{OpenMemory(twin)}}}).value().digest, [&] { return Verify(model); });
}

TEST_P(Loading, Archives) {
  for (const Packer packer : {Packer::kTar, Packer::kTarGz, Packer::kZip}) {
    const std::string packed =
        Pack(packer, {{"m/m.pdmodel", protobuf_}, {"m/m.pdiparams", a_ + b_}});
    LoopPath(named_, folder_.Write("packed", packed));
  }
}

TEST_P(Loading, Comparing) {
  const Model first{{{OpenFile(folder_.Write("first", mixed_)).value()}}};
  const Model second{
      {{OpenFile(folder_.Write("second", a_ + vocab_ + RandomRecord(10'000))).value()}}};
  std::size_t differences = 0;
  const auto run = [&] {
    const absl::StatusOr<Comparison> comparison = Compare(first, second);
    if (comparison.ok()) differences = comparison->differences.size();
    return comparison.status();
  };
  RunFaultLoop({run, [&] { return std::string(std::exchange(differences, 0), '!'); }, "!"},
               GetParam());
}

TEST_P(Loading, AVocabularyFile) {
  const std::filesystem::path path =
      folder_.Write("vocab", R"({"one": 1, "a token too long to be inline": 2})");
  std::optional<Vocab> vocab;
  const auto run = [&] {
    absl::StatusOr<Vocab> read = ReadVocabFile(path);
    if (read.ok()) vocab = std::move(*read);
    return read.status();
  };
  RunFaultLoop({run, [&] { return vocab ? StoredFormOf(*std::exchange(vocab, {})) : ""; }, vocab_},
               GetParam());
}

}  // namespace
}  // namespace loadcombine
