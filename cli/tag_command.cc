// The subcommand tag.
#include "cli/commands.h"
#include "cli/lines.h"
#include "cli/table.h"
#include "convert/json/json.h"
#include "core/status.h"
#include "loadcombine/tagger/tagger.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {
namespace {

Json WordAsJson(const TaggedWord& word, std::string_view text, TaggerKind kind) {
  Json::Members members = {
      {"text", word.range.In(text)}, {"start", word.range.start}, {"stop", word.range.stop}};
  if (kind == TaggerKind::kSyntax) {
    members.insert(members.end(), {{"head", word.head}, {"rel", word.label}});
  } else {
    Json::Members features;
    for (const auto& [key, value] : word.FeatureList()) features.emplace_back(key, value);
    members.insert(members.end(),
                   {{"pos", word.part_of_speech()}, {"feats", Json::Object(features)}});
  }
  return Json::Object(members);
}

std::string TaggedAsJson(const Tagged& tagged, std::string_view text, TaggerKind kind) {
  std::vector<Json> items;
  if (kind != TaggerKind::kEntities) {
    for (const TaggedWord& word : tagged.words) items.push_back(WordAsJson(word, text, kind));
  }
  for (const auto& [range, type] : tagged.entities) {
    items.push_back(Json::Object(
        {{"start", range.start}, {"stop", range.stop}, {"type", type}, {"text", range.In(text)}}));
  }
  return Json::Object({{kind == TaggerKind::kEntities ? "spans" : "tokens", items}}).text() + "\n";
}

std::string TaggedAsTable(const Tagged& tagged, std::string_view text, TaggerKind kind) {
  constexpr Align kLeft = Align::kLeft, kRight = Align::kRight;
  if (kind == TaggerKind::kEntities) {
    Table table({{"start", kRight}, {"stop", kRight}, {"type", kLeft}, {"text", kLeft}});
    for (const auto& [range, type] : tagged.entities)
      table.Add({Cat(range.start), Cat(range.stop), Printable(type), Printable(range.In(text))});
    return (tagged.entities.empty() ? "" : table.Render()) + "\n";
  }
  const bool is_syntax = kind == TaggerKind::kSyntax;
  Table table({{"#", kRight},
               {"word", kLeft},
               {is_syntax ? "head" : "pos", is_syntax ? kRight : kLeft},
               {is_syntax ? "relation" : "features", kLeft}});
  for (const TaggedWord& word : tagged.words) {
    table.Add({Cat(&word - tagged.words.data() + 1), Printable(word.range.In(text)),
               is_syntax ? Cat(word.head) : Printable(word.part_of_speech()),
               Printable(is_syntax ? word.label : word.features())});
  }
  return (tagged.words.empty() ? "" : table.Render()) + "\n";
}

// A CoNLL-U field. It is escaped only if it has a control character.
std::string Field(std::string_view text) {
  const std::wstring wide = ToWide(text);
  const bool has_control =
      std::ranges::any_of(wide, [](wchar_t c) { return c < ' ' || (c >= 0x7F && c <= 0x9F); });
  return text.empty() ? "_" : has_control ? Printable(text) : std::string(text);
}

std::string TaggedAsConllu(const Tagged& tagged, std::string_view text, TaggerKind kind) {
  std::string sentence, lines;
  for (std::size_t i = 0; i < tagged.words.size(); ++i) {
    const TaggedWord& word = tagged.words[i];
    const bool is_last = i + 1 == tagged.words.size();
    const bool touches_next = !is_last && tagged.words[i + 1].range.begin == word.range.end;
    const std::string form = Field(word.range.In(text));
    sentence += form + (touches_next || is_last ? "" : " ");
    lines += Cat(i + 1, "\t", form, "\t_\t",
                 kind == TaggerKind::kSyntax
                     ? Cat("_\t_\t_\t", word.head, "\t", Field(word.label))
                     : Cat(Field(word.part_of_speech()), "\t_\t", Field(word.features()), "\t_\t_"),
                 "\t_\t", touches_next ? "SpaceAfter=No" : "_", "\n");
  }
  return lines.empty() ? "" : Cat("# text = ", sentence, "\n", lines, "\n");
}

absl::StatusOr<Tagger> LoadTaggerArgument(const Arguments& arguments) {
  const LoadMode mode = arguments.mode == LoadMode::kAuto ? LoadMode::kCopy : arguments.mode;
  if (arguments.model_tree == nullptr)
    return Tagger::Load(arguments.model, {mode, arguments.limits});
  LC_ASSIGN_OR_RETURN(const Model model, OpenModelArgument(arguments));
  return Tagger::Load(model, mode);
}

}  // namespace

absl::StatusOr<Outcome> RunTag(const Arguments& arguments) {
  LC_ASSIGN_OR_RETURN(const Tagger tagger, LoadTaggerArgument(arguments));
  if (arguments.text.conllu && tagger.kind() == TaggerKind::kEntities)
    return Mismatched("CoNLL-U is for morphology and syntax, and this model finds entities");
  const auto format = arguments.json          ? TaggedAsJson
                      : arguments.text.conllu ? TaggedAsConllu
                                              : TaggedAsTable;
  LC_RETURN_IF_ERROR(
      AnswerEach(arguments.text.texts, [&](const TextBatch& batch) -> absl::StatusOr<std::string> {
        LC_ASSIGN_OR_RETURN(const std::vector<Tagged> results,
                            tagger.TagBatch(batch.texts, arguments.threads));
        std::string out;
        for (std::size_t i = 0; i < results.size(); ++i)
          out += format(results[i], batch.texts[i], tagger.kind());
        return out;
      }));
  return Outcome();
}

}  // namespace loadcombine::cli
