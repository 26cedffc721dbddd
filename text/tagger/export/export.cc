// Combines a trained model with its embeddings, validates it, and lays it out for inference.
#include "loadcombine/tagger/export.h"

#include <algorithm>
#include <set>

#include "convert/json/json.h"
#include "core/platform/paths.h"
#include "loadcombine/tagger/tagger.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"
#include "text/lexicon.h"
#include "text/tagger/export/trained.h"
#include "text/tagger/weights.h"

namespace loadcombine {
namespace tagging {
namespace {

bool AreEqual(const DenseTensor& a, const DenseTensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::equal(a.data(), a.data() + a.nbytes(), b.data());
}

void AddNavec(TrainedModel navec, const std::string& name, TrainedModel& trained) {
  const std::string id = navec.navec_id.value_or("");
  if (trained.navec_id.value_or(id) != id) {
    ThrowMismatched("it was trained with the navec pack \"",
                    Printable(trained.navec_id.value_or("")), "\", and ", name, " is \"",
                    Printable(id), "\"");
  }
  trained.navec_id = id;
  const Items& words = navec.vocabs["word"];
  if (trained.vocabs.try_emplace("word", words).first->second != words)
    ThrowMismatched("its words are not those of ", name);
  for (const auto& [key, tensor] : navec.tensors) {
    if (!AreEqual(trained.tensors.try_emplace(key, tensor).first->second, tensor))
      ThrowMismatched("its ", key, " is not that of ", name,
                      "; give the pack that it was trained with, or none");
  }
}

std::size_t CountLayers(const TrainedModel& trained) {
  std::size_t count = 0;
  while (trained.tensors.contains(Cat("encoder.layers.", count, ".conv.weight"))) ++count;
  if (count == 0) {
    ThrowUnsupported(
        "it has no encoder.layers.0.conv.weight, so it is not one of slovnet's small taggers");
  }
  return count;
}

TaggerKind KindOf(const TrainedModel& trained) {
  if (trained.tensors.contains("head.crf.transitions")) return TaggerKind::kEntities;
  if (trained.tensors.contains("head.kernel")) return TaggerKind::kSyntax;
  if (trained.tensors.contains("head.proj.weight")) return TaggerKind::kMorphology;
  ThrowUnsupported("its head is of no known kind: there is no head.proj.weight and no head.kernel");
}

// Ignoring an unknown tensor would silently change the results.
void CheckAllIsUsed(const TrainedModel& trained, TaggerKind kind, std::size_t layers) {
  std::set<std::string> used = {"emb.word.indexes", "emb.word.codes", "emb.shape.weight"};
  const auto add = [&](const std::string& prefix, std::initializer_list<const char*> names) {
    for (const char* name : names) used.insert(Cat(prefix, ".", name));
  };
  for (std::size_t i = 0; i < layers; ++i)
    add(Cat("encoder.layers.", i),
        {"conv.weight", "conv.bias", "norm.weight", "norm.bias", "norm.mean", "norm.std"});
  if (kind == TaggerKind::kSyntax) {
    for (const char* head : {"head", "rel"})
      add(head, {"head.proj.weight", "head.proj.bias", "tail.proj.weight", "tail.proj.bias", "root",
                 "kernel"});
  } else {
    add("head", {"proj.weight", "proj.bias", "crf.transitions"});
  }
  for (const auto& [name, tensor] : trained.tensors) {
    if (!used.contains(name))
      ThrowUnsupported("it has ", Printable(name), ", for which a tagger has no layer");
  }
}

// Transposes each convolution from [out, in, kernel] to [kernel, in, out], and describes it.
std::vector<Json> LayOutEncoder(TrainedModel& trained, std::size_t layers) {
  std::vector<Json> described;
  for (std::size_t i = 0; i < layers; ++i) {
    const std::string name = Cat("encoder.layers.", i, ".conv.weight");
    trained.tensors[name] = Permuted(trained.tensors[name], name, {{2, 1, 0}});
    const Shape shape = trained.tensors[name].shape();
    const std::int64_t padding = (shape[0] - 1) / 2;
    if (const auto stated = trained.paddings.find(name);
        stated != trained.paddings.end() && stated->second != padding) {
      ThrowUnsupported(name, " has a kernel of ", shape[0], " and a padding of ", stated->second,
                       ", so it changes a sentence's length or is dilated; neither is supported");
    }
    described.push_back(Json::Object({{"type", std::string_view("convolution, relu, batch norm")},
                                      {"in", shape[1]},
                                      {"out", shape[2]},
                                      {"kernel", shape[0]},
                                      {"padding", padding}}));
  }
  return described;
}

void PutVocabulary(TrainedModel& trained, const std::string& vocab, const char* record,
                   const Limits& limits, Bundle& records) {
  const auto found = trained.vocabs.extract(vocab);
  if (!found)
    ThrowInvalid("the vocabulary \"", vocab, "\" is needed; give it as --vocab ", vocab, "=FILE");
  std::vector<Vocab::Token> tokens;
  for (const std::string& item : found.mapped())
    tokens.push_back({item, static_cast<std::int32_t>(tokens.size())});
  Lexicon::Put(tokens, record, limits, records);
}

Model Assemble(TrainedModel trained, const Limits& limits) {
  const std::size_t layers = CountLayers(trained);
  const TaggerKind kind = KindOf(trained);
  CheckAllIsUsed(trained, kind, layers);
  if (!trained.tensors.contains("emb.word.indexes")) {
    ThrowInvalid("it needs its navec pack",
                 trained.navec_id ? Cat(", \"", Printable(*trained.navec_id), "\"") : "",
                 "; give that as --navec");
  }

  constexpr auto kHeads = std::to_array<std::string_view>(
      {"linear, crf", "linear", "biaffine arcs, biaffine relations"});
  const Json description = Json::Object({{"version", kTaggerVersion},
                                         {"kind", NameOf(kind)},
                                         {"id", trained.id},
                                         {"navec", trained.navec_id},
                                         {"embedding", std::string_view("navec, shape")},
                                         {"encoder", LayOutEncoder(trained, layers)},
                                         {"head", kHeads.at(static_cast<std::size_t>(kind))}});

  Bundle records;
  for (const auto& [name, tensor] : trained.tensors) records.Put(name, tensor);
  PutVocabulary(trained, "word", kWordsRecord, limits, records);
  PutVocabulary(trained, "shape", kShapesRecord, limits, records);
  PutVocabulary(trained, kind == TaggerKind::kSyntax ? "rel" : "tag", kLabelsRecord, limits,
                records);
  if (!trained.vocabs.empty())
    ThrowInvalid("it has no use for the vocabulary \"", Printable(trained.vocabs.begin()->first),
                 "\"");
  const ModelInfo info{
      .format = "tagger", .metadata = {{kDescriptionKey, description.text()}}, .needs_index = true};
  return WithRecords({info, records.ToAttachment("").records}, {.limits = limits});
}

TrainedModel ReadSource(const std::filesystem::path& source, const TaggerExportOptions& options) {
  const PackKind kind = KindOfPack(source, options.opening.limits);
  if (kind == PackKind::kNone) return ReadStateDict(source, options);
  const std::string name = Printable(StringOf(source));
  if (kind == PackKind::kNavec)
    ThrowMismatched(name, ": this is a navec pack, which goes after --navec");
  if (!options.vocabs.empty() || options.eps || options.padding || options.navec_id)
    ThrowInvalid(name, ": a pack has its own vocabularies, eps, padding and navec id");
  return ReadSlovnetPack(source, options.opening.limits);
}

}  // namespace
}  // namespace tagging

absl::StatusOr<Model> ExportTagger(const std::filesystem::path& source,
                                   const TaggerExportOptions& options) {
  return WithoutExceptions([&] {
    const Limits& limits = options.opening.limits;
    tagging::TrainedModel trained = tagging::ReadSource(source, options);
    std::optional<tagging::TrainedModel> navec;
    if (options.navec) navec = tagging::ReadNavecPack(*options.navec, limits);
    return WithContext(Printable(StringOf(source)), [&] {
      if (navec) tagging::AddNavec(*std::move(navec), Printable(StringOf(*options.navec)), trained);
      Model model = tagging::Assemble(std::move(trained), limits);
      OrThrow(Tagger::Load(model));
      return model;
    });
  });
}

}  // namespace loadcombine
