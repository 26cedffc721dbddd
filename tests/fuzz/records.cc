// Plain and indexed files. An input is tried as a file, and as the metadata inside a valid header,
// where a checksum would otherwise keep the fuzzer out.
#include "loadcombine/serialize/save.h"
#include "serialize/format/header_extension.h"
#include "serialize/format/record_codec.h"
#include "serialize/io/sequential_source.h"
#include "tests/fuzz/fuzzer.h"

namespace loadcombine::fuzz {
namespace {

// The same bytes, read as a file's are and not in place.
class FileLike final : public ByteSource {
 public:
  explicit FileLike(std::string_view bytes) : ByteSource("file"), memory_(OpenMemory(bytes)) {}
  std::optional<std::uint64_t> size() const override { return memory_->size(); }
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    return memory_->Read(offset, out);
  }

 private:
  std::shared_ptr<ByteSource> memory_;
};

class PipeLike final : public SequentialSource {
 public:
  explicit PipeLike(std::string_view bytes) : SequentialSource("pipe"), rest_(bytes) {}

 private:
  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    const std::size_t count = rest_.copy(reinterpret_cast<char*>(out.data()), out.size());
    rest_.remove_prefix(count);
    return count;
  }

  std::string_view rest_;
};

std::string Resaved(const Loaded& loaded, const SaveOptions& options = {}) {
  const absl::StatusOr<std::string> saved = SaveToMemory(RefsTo(loaded.values), options);
  Expect(saved.ok(), "what loads can be saved");
  return *saved;
}

void ExpectPayloadsFrom(std::string_view file, const Loaded& loaded) {
  std::uint64_t end = 0;
  for (std::size_t i = 0; i < loaded.records.size(); ++i) {
    const Record& record = loaded.records[i];
    Expect(record.header_offset == std::exchange(end, record.offset + record.bytes),
           "records adjoin");
    if (const auto* tensor = std::get_if<DenseTensor>(&loaded.values[i])) {
      const std::string_view payload(reinterpret_cast<const char*>(tensor->data()),
                                     tensor->nbytes());
      Expect(payload == file.substr(record.offset, record.bytes), "a tensor has the file's bytes");
    }
  }
  Expect(end == file.size(), "the records cover the file");
}

void TryFile(std::string_view file) {
  Model model = OpenModel(OpenMemory(file)).value();
  const absl::StatusOr<Loaded> loaded = Load(model);
  const bool is_good = Succeeded(loaded.status());
  const std::string plain = is_good ? Resaved(*loaded) : "";
  for (const auto& source : std::initializer_list<std::shared_ptr<ByteSource>>{
           std::make_shared<PipeLike>(file), std::make_shared<FileLike>(file)}) {
    model.parts[0].source = source;
    const absl::StatusOr<Loaded> again = Load(model);
    Expect(Succeeded(again.status()) == is_good, "every source gives the same verdict");
    Expect(!is_good || Resaved(*again) == plain, "every source gives the same values");
  }
  if (!is_good) return;
  ExpectPayloadsFrom(file, *loaded);
  Expect(Load(model, {.fp16 = Fp16::kFloating}).ok(), "what loads can be cast");
  const std::string indexed = Resaved(*loaded, {.index = Index()});
  const absl::StatusOr<Loaded> twin = Load(OpenModel(OpenMemory(indexed)).value());
  Expect(twin.ok() && Resaved(*twin) == plain, "an indexed twin has the same values");
}

}  // namespace

void Records(std::string_view input) {
  TryFile(input);
  const Record header{.kind = input.size() % 2 == 0 ? RecordKind::kDense : RecordKind::kVocab,
                      .shape = {0}};
  std::uint64_t sum = 0;
  const std::string sealed = EncodeIndexedHeader(header, input, {}, sum).value();
  Succeeded(Load(Model{{{OpenMemory(sealed)}}}).status());
}

}  // namespace loadcombine::fuzz
