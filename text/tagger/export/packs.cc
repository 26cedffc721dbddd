// slovnet's and navec's packs, which are tar files.
#include "convert/archive/gzip_source.h"
#include "convert/open/archive_tree.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/text.h"
#include "text/json_value.h"
#include "text/tagger/export/trained.h"
#include "text/text_input.h"
#include "vocab/utf8.h"

namespace loadcombine::tagging {
namespace {

namespace fs = std::filesystem;

std::string ReadDecompressed(const std::shared_ptr<ByteSource>& file, const Limits& limits) {
  return OrThrow(ReadWhole(OrThrow(GunzipIfPacked(file, limits)), limits));
}

Items ItemsOf(std::string_view text, const Limits& limits) {
  OrThrow(limits.Check(Limit::kTokens, CountLines(text)));
  Items items;
  for (const std::string_view line : LinesOf(text)) {
    if (FindInvalidUtf8(line) || line.find('\0') != line.npos)
      ThrowMalformed("line ", items.size() + 1, " is not UTF-8 text; save the file as UTF-8");
    items.emplace_back(line);
  }
  return items;
}

class Pack {
 public:
  Pack(fs::path path, const Limits& limits) : path_(std::move(path)), limits_(limits) {
    const FileTree::Kind kind = OrThrow(LocalFiles().KindOf(path_));
    is_folder_ = kind == FileTree::Kind::kFolder;
    if (kind != FileTree::Kind::kFile) return;
    const std::shared_ptr<ByteSource> file = OrThrow(OpenFile(path_));
    if (PackingOf(OrThrow(HeadOf(*file))) == Packing::kTar)
      archive_.emplace(OrThrow(ArchiveTree::Mount(path_, {file, ArchiveFormat::kTar, limits})));
  }

  PackKind kind() const {
    if ((!is_folder_ && !archive_) || !Has("meta.json")) return PackKind::kNone;
    if (Has("model.json")) return PackKind::kSlovnet;
    return Has("vocab.bin") ? PackKind::kNavec : PackKind::kNone;
  }

  bool Has(const std::string& member) const {
    return OrThrow(files().KindOf(path_ / member)) == FileTree::Kind::kFile;
  }
  std::shared_ptr<ByteSource> Open(const std::string& member) const {
    if (!Has(member))
      ThrowMalformed(name(), ": there is no ", member, " in it; it may be cut short");
    return OrThrow(files().Open(path_ / member));
  }
  std::string Read(const std::string& member) const {
    return OrThrow(ReadWhole(Open(member), limits_));
  }

  // Returns `use(content)`, with the member's name added to any error.
  template <typename Use>
  auto ParseMember(const std::string& member, const std::string& content, Use use) const {
    return WithContext(Cat(name(), ": ", member), [&] { return use(content); });
  }

  std::string Id() const {
    return ParseMember("meta.json", Read("meta.json"), [](const std::string& text) {
      const JsonValue meta = JsonValue::Parse(text, "this");
      if (meta["protocol"].Count() != 1)
        meta["protocol"].RejectUnsupported("is not 1, the only one known");
      return std::string(meta["id"].String());
    });
  }

  std::string name() const { return Printable(StringOf(path_)); }

 private:
  const FileTree& files() const { return archive_ ? *archive_ : LocalFiles(); }

  fs::path path_;
  const Limits& limits_;
  bool is_folder_ = false;
  std::optional<ArchiveTree> archive_;
};

// slovnet writes only a padding, but another writer might add options that change the result.
void ReadConvolution(const JsonValue& convolution, const std::string& path, TrainedModel& trained) {
  for (const char* key : {"stride", "dilation", "groups"}) {
    if (convolution[key].Count(1) != 1)
      convolution[key].RejectUnsupported("is not 1, which is not supported");
  }
  trained.paddings[path + ".weight"] = convolution["padding"].Count();
}

DenseTensor TensorFromPack(DataType dtype, const Shape& shape, std::string_view bytes) {
  auto tensor = DenseTensor::FromBytes(dtype, shape, std::as_bytes(std::span(bytes)));
  if (absl::IsInvalidArgument(tensor.status()))
    Throw(WithErrorKind(ErrorKind::kDamaged, tensor.status()));
  return OrThrow(std::move(tensor));
}

DenseTensor ReadWeight(const JsonValue& weight, const Pack& pack) {
  Shape shape;
  for (const JsonValue& size : weight["shape"].Items()) shape.push_back(size.Count());
  const DataType dtype = DataTypeFromName(weight["dtype"].OneOf({"float32", "float16", "float64"}))
                             .value_or(DataType::kFloat32);
  const std::string member = Cat("arrays/", weight["array"].Count(), ".bin");
  const std::string bytes = pack.Read(member);
  return WithContext(member, [&] { return TensorFromPack(dtype, shape, bytes); });
}

// `path` ends with a dot, or is empty.
void ReadWeightsUnder(const JsonValue& node, const std::string& path, const Pack& pack,
                      TrainedModel& trained) {
  constexpr std::size_t kMaxTensors = 1024, kMaxNameBytes = 200;
  if (trained.tensors.size() > kMaxTensors || path.size() > kMaxNameBytes)
    ThrowOverLimit("it has far more, or far deeper, weights than any tagger");
  const std::string name = path.substr(0, path.size() - 1);
  if (node.is_list()) {
    std::size_t i = 0;
    for (const JsonValue& item : node.Items())
      ReadWeightsUnder(item, Cat(path, i++, "."), pack, trained);
  } else if (node.is_object() && node["dtype"].is_null()) {
    if (name.ends_with(".conv")) ReadConvolution(node, name, trained);
    for (const auto& [key, member] : node.Members())
      ReadWeightsUnder(member, Cat(path, key, "."), pack, trained);
  } else if (node.is_object() && !name.starts_with("emb.word.")) {
    trained.tensors[name] = ReadWeight(node, pack);
  }
}

// Takes `count` numbers off the front.
std::vector<std::uint32_t> TakeNumbers(std::string_view& bytes, std::size_t count) {
  if (bytes.size() / sizeof(std::uint32_t) < count)
    Throw(WithErrorKind(ErrorKind::kTruncated, InvalidArgument("it is cut short")));
  std::vector<std::uint32_t> numbers(count);
  std::copy_n(bytes.data(), count * sizeof(std::uint32_t), reinterpret_cast<char*>(numbers.data()));
  bytes.remove_prefix(count * sizeof(std::uint32_t));
  return numbers;
}

void ReadQuantisedVectors(std::string_view bytes, TrainedModel& trained) {
  const std::vector<std::uint32_t> header = TakeNumbers(bytes, 4);
  const std::int64_t vectors = header[0], width = header[1], parts = header[2],
                     centroids = header[3];
  if (parts == 0 || width % parts != 0 || vectors > std::ssize(bytes) / parts)
    ThrowMalformed("its header is damaged, or it is cut short");
  const std::size_t split = vectors * parts;
  trained.tensors["emb.word.indexes"] =
      TensorFromPack(DataType::kUInt8, {vectors, parts}, bytes.substr(0, split));
  trained.tensors["emb.word.codes"] =
      TensorFromPack(DataType::kFloat32, {parts, centroids, width / parts}, bytes.substr(split));
}

}  // namespace

PackKind KindOfPack(const fs::path& path, const Limits& limits) {
  return Pack(path, limits).kind();
}

Items ReadItems(const std::shared_ptr<ByteSource>& file, const Limits& limits) {
  const std::string text = ReadDecompressed(file, limits);
  return WithContext(file->name(), [&] {
    CheckNotAFailedDownload(text);
    return ItemsOf(text, limits);
  });
}

TrainedModel ReadSlovnetPack(const fs::path& path, const Limits& limits) {
  const Pack pack(path, limits);
  TrainedModel trained{.id = pack.Id()};
  pack.ParseMember("model.json", pack.Read("model.json"), [&](const std::string& text) {
    const JsonValue model = JsonValue::Parse(text, "this");
    trained.navec_id = model["emb"]["word"]["id"].String();
    ReadWeightsUnder(model, "", pack, trained);
  });
  for (const char* name : {"word", "shape", pack.Has("vocabs/rel.gz") ? "rel" : "tag"})
    trained.vocabs[name] = ReadItems(pack.Open(Cat("vocabs/", name, ".gz")), limits);
  return trained;
}

TrainedModel ReadNavecPack(const fs::path& path, const Limits& limits) {
  const Pack pack(path, limits);
  if (pack.kind() != PackKind::kNavec) {
    const std::string head = OrThrow(HeadOf(*OrThrow(OpenFile(path))));
    WithContext(pack.name(), [&] { CheckNotAFailedDownload(head); });
    if (pack.kind() == PackKind::kSlovnet)
      ThrowMismatched(pack.name(), ": this is a slovnet pack, and not navec's");
    ThrowMismatched(
        pack.name(),
        ": this is not a navec pack, which is a tar file with meta.json, vocab.bin and pq.bin");
  }
  TrainedModel trained{.navec_id = pack.Id()};
  const std::string vocab = ReadDecompressed(pack.Open("vocab.bin"), limits);
  pack.ParseMember("vocab.bin", vocab, [&](std::string_view bytes) {
    const std::size_t count = TakeNumbers(bytes, TakeNumbers(bytes, 1)[0]).size();
    const Items& words = trained.vocabs["word"] = ItemsOf(bytes, limits);
    if (words.size() != count)
      ThrowMalformed("it announces ", count, " words and has ", words.size());
  });
  pack.ParseMember("pq.bin", pack.Read("pq.bin"),
                   [&](std::string_view bytes) { ReadQuantisedVectors(bytes, trained); });
  return trained;
}

}  // namespace loadcombine::tagging
