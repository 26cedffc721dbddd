#include "cli/report.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/json_values.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "cli/verify_report.h"
#include "convert/formats/format.h"
#include "convert/json/json.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"
#include "serialize/model/variable_files.h"

namespace loadcombine::cli {
namespace {

std::uint64_t PayloadBytes(std::span<const Record> records) {
  std::uint64_t bytes = 0;
  for (const Record& record : records) bytes += StoredSizeOf(record).value_or(0);
  return bytes;
}

std::uint64_t TensorBytes(std::span<const Value> values) {
  std::uint64_t bytes = 0;
  for (const Value& value : values) {
    if (const auto* tensor = std::get_if<DenseTensor>(&value)) bytes += tensor->nbytes();
    if (const auto* selected = std::get_if<SelectedRows>(&value)) bytes += selected->value.nbytes();
  }
  return bytes;
}

std::string ShapeCell(const Record& record) {
  if (record.kind == RecordKind::kVocab) return Counted(record.tokens, "token");
  if (!HasKnownShape(record)) return "?";
  std::string cell = ToString(ElementShapeOf(record));
  if (!record.lod.empty()) cell += Cat(", ", Counted(record.lod.size(), "LoD level"));
  if (record.kind == RecordKind::kSelectedRows) {
    cell += Cat(", ", record.rows.size(), " of ", Counted(record.height, "row"));
  }
  return cell;
}

using Files = std::set<const ByteSource*>;

// A payload has an offset only if it is stored verbatim in one of `files`.
Json EntryOf(const Record& record, const Files& files, bool names_file) {
  Json::Members entry = {
      {"name", record.name},
      {"kind", NameOf(record.kind)},
      {"offset", files.contains(record.source.get()) ? Json(record.offset) : Json::Null()},
      {"bytes", JsonOrNull(StoredSizeOf(record))}};
  if (names_file) entry.emplace_back("file", std::string_view(record.source->name()));
  if (record.kind == RecordKind::kVocab) {
    entry.emplace_back("tokens", record.tokens);
    if (record.vocab_mode)
      entry.emplace_back("mode",
                         std::string_view(record.vocab_mode == VocabMode::kNfd ? "nfd" : "exact"));
  } else {
    entry.emplace_back("dtype", TypeNameOf(record));
    entry.emplace_back("shape",
                       HasKnownShape(record) ? Json(ElementShapeOf(record)) : Json::Null());
    entry.emplace_back("lod", record.lod);
    if (record.raw) {
      entry.emplace_back("block", Json::Object({{"elements", record.raw->type.block_elements},
                                                {"bytes", record.raw->type.block_bytes}}));
    }
    if (record.unsupported)
      entry.emplace_back("unsupported", std::string_view(record.unsupported->reason));
  }
  if (record.kind == RecordKind::kSelectedRows) {
    entry.emplace_back("rows", record.rows);
    entry.emplace_back("height", record.height);
  }
  return Json::Object(entry);
}

std::vector<Json> OmissionsOf(const Model& model) {
  std::vector<Json> entries;
  entries.reserve(model.omitted.size());
  for (const Omission& each : model.omitted) {
    entries.push_back(Json::Object({{"file", std::string_view(each.file)},
                                    {"name", std::string_view(each.name)},
                                    {"reason", std::string_view(each.reason)},
                                    {"harmless", Json::Bool(each.is_harmless)}}));
  }
  return entries;
}

double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

std::string_view NameOf(ReadMethod method) {
  if (method == ReadMethod::kBuffered) return "buffered";
  return method == ReadMethod::kDirectByIoUring ? "direct-io_uring" : "direct-threads";
}

double BytesPerSecond(const Run& run) {
  return static_cast<double>(PayloadBytes(run.loaded.records)) / std::max(run.seconds, 1e-9);
}

// A small load is not worth pinning memory for, so it gets no line.
std::string PageableLine(const LoadReport& report) {
  constexpr std::uint64_t kMinBytes = 1 << 20;
  if (report.pageable_bytes < kMinBytes) return "";
  return Cat(ReadableSize(report.pageable_bytes),
             " went through pageable memory, which is slower than pinned memory\n");
}

// What map mode had to copy: a line for each reason.
std::string CopiedLines(const Loaded& loaded) {
  std::map<std::string_view, std::vector<std::size_t>> by_reason;
  for (const CopiedTensor& each : loaded.copied) by_reason[each.reason].push_back(each.index);

  std::string text;
  for (const auto& [reason, indices] : by_reason) {
    std::uint64_t bytes = 0;
    for (const std::size_t index : indices) bytes += loaded.records[index].bytes;
    const std::string first = Printable(KeyOf(loaded.records[indices[0]]));
    text += Cat("Copied ", Counted(indices.size(), "tensor"), ", ", ReadableSize(bytes), "; ",
                indices.size() > 1 ? "such as " : "", first, ": ", reason, "\n");
  }
  return text;
}

std::vector<Json> CopiedEntries(const Loaded& loaded) {
  std::vector<Json> entries;
  entries.reserve(loaded.copied.size());
  for (const CopiedTensor& each : loaded.copied) {
    const Record& record = loaded.records[each.index];
    entries.push_back(Json::Object({{"name", std::string_view(KeyOf(record))},
                                    {"bytes", record.bytes},
                                    {"reason", each.reason}}));
  }
  return entries;
}

std::string TableOf(std::span<const Record> records) {
  Table table({{"#", Align::kRight},
               {"type", Align::kLeft},
               {"shape", Align::kLeft},
               {"size", Align::kRight},
               {"name", Align::kLeft}});
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Record& record = records[i];
    const std::optional<std::uint64_t> bytes = StoredSizeOf(record);
    table.Add({Cat(i), Cat(TypeLabelOf(record)), ShapeCell(record),
               bytes ? ReadableSize(*bytes) : "?", Printable(record.name.value_or("-"))});
  }
  return table.Render();
}

std::string MetadataLine(const std::string& key, std::string_view value) {
  constexpr std::size_t kMaxShownBytes = 200;
  if (value.size() <= kMaxShownBytes) return Cat(Printable(key), " = ", Printable(value), "\n");
  return Cat(Printable(key), " = ", Printable(value.substr(0, kMaxShownBytes / 4)), "... (",
             ReadableSize(value.size()), "; --json has it all)\n");
}

std::string ChangeLine(const Change& change) {
  if (!change.to) return Cat("drop    ", Printable(change.from), "\n");
  const std::string names =
      Cat(Printable(change.from), change.to == change.from ? "" : " -> " + Printable(*change.to));
  if (change.steps.empty()) return Cat("rename  ", names, "\n");
  return Cat("change  ", names, ": ", absl::StrJoin(change.steps, ", "), "; ",
             ToString(change.before), " -> ", ToString(change.after), "\n");
}

}  // namespace

bool HasKnownShape(const Record& record) {
  return !record.unsupported || record.unsupported->has_shape;
}

std::string_view TypeLabelOf(const Record& record) {
  return record.kind == RecordKind::kVocab ? NameOf(record.kind) : TypeNameOf(record);
}

std::string Contents(std::span<const Record> records) {
  const auto vocabs =
      static_cast<std::size_t>(std::count_if(records.begin(), records.end(), [](const Record& r) {
        return r.kind == RecordKind::kVocab;
      }));
  const std::string tensors = Counted(records.size() - vocabs, "tensor");
  const std::string others = Cat(vocabs, vocabs == 1 ? " vocabulary" : " vocabularies");
  const std::string both = vocabs == records.size() ? others : Cat(tensors, " and ", others);
  return Cat(vocabs == 0 ? tensors : both, ", ", ReadableSize(PayloadBytes(records)));
}

std::string ProgramClause(const Model& model, std::string_view with, std::string_view without) {
  return model.program ? Cat(with, Printable(StringOf(*model.program))) : std::string(without);
}

std::string Summary(const Model& model, std::span<const Record> records, Json::Members more) {
  const auto program = model.program ? std::optional(StringOf(*model.program)) : std::nullopt;
  more.insert(
      more.begin(),
      {{"program", program}, {"records", records.size()}, {"bytes", PayloadBytes(records)}});
  more.emplace_back("omitted", OmissionsOf(model));
  return Json::Object(more).text() + "\n";
}

std::size_t DroppedTokens(const Loaded& loaded) {
  std::size_t count = 0;
  for (const Value& value : loaded.values) {
    if (const auto* vocab = std::get_if<Vocab>(&value)) count += vocab->dropped().size();
  }
  return count;
}

std::string IndexAsText(const Model& model, std::span<const Record> records) {
  const std::string_view format = FormatOf(model, records);
  std::string text = TableOf(records);
  for (const auto& [key, value] : MetadataOf(model, records)) text += MetadataLine(key, value);
  for (const Record& record : records) {
    if (record.unsupported)
      text +=
          Cat("unsupported: ", Printable(KeyOf(record)), ": ", record.unsupported->reason, "\n");
  }
  for (const Omission& each : model.omitted)
    text += Cat("left out: ", each.file, ": ", Printable(each.name), ": ", each.reason, "\n");
  const char* no_program =
      IsStoredByVariable(model) ? "; names from their files" : "; no program names them";
  return Cat(text, Contents(records),
             format == "plain" ? ProgramClause(model, "; names from ", no_program)
                               : Cat("; ", format, ProgramClause(model, ", and as named by ", "")),
             "\n");
}

std::string IndexAsJson(const Model& model, std::span<const Record> records, Json::Members more) {
  Files files;
  for (const ModelPart& part : model.parts) files.insert(part.source.get());
  std::vector<Json> entries;
  for (const Record& record : records) entries.push_back(EntryOf(record, files, files.size() > 1));
  const Metadata metadata = MetadataOf(model, records);
  Json::Members strings;
  for (const auto& [key, value] : metadata) strings.emplace_back(key, std::string_view(value));
  more.insert(more.begin(), {{"format", FormatOf(model, records)},
                             {"metadata", Json::Object(strings)},
                             {"entries", entries}});
  return Summary(model, records, std::move(more));
}

std::string LoadAsText(const Run& run) {
  if (const std::uint64_t mapped = run.loaded.mapped_bytes; mapped > 0) {
    return absl::StrFormat("Loaded %s in %.1f ms: %s mapped, and %s copied%s\n%s",
                           Contents(run.loaded.records), run.seconds * 1e3, ReadableSize(mapped),
                           ReadableSize(PayloadBytes(run.loaded.records) - mapped),
                           run.loaded.checked_bytes > 0
                               ? Cat("; ", ReadableSize(run.loaded.checked_bytes), " verified")
                               : "",
                           CopiedLines(run.loaded) + HashLines(run.hashes));
  }
  return absl::StrFormat(
      "Loaded %s in %.1f ms: %s/s on %s, %s of tensors %s%s%s\n%s", Contents(run.loaded.records),
      run.seconds * 1e3, ReadableSize(static_cast<std::uint64_t>(BytesPerSecond(run))),
      Counted(run.loaded.threads, "thread"), ReadableSize(TensorBytes(run.loaded.values)),
      run.place.is_cpu() ? "in memory" : Cat("on ", ToString(run.place)),
      run.loaded.report.direct_bytes > 0 ? ", read around the page cache" : "",
      run.loaded.checked_bytes > 0 ? ", checksums verified" : "",
      PageableLine(run.loaded.report) + CopiedLines(run.loaded) + HashLines(run.hashes));
}

std::string LoadAsJson(const Run& run) {
  const LoadReport& report = run.loaded.report;
  const Json steps = Json::Object({{"index", Seconds(report.index_time)},
                                   {"plan", Seconds(report.plan_time)},
                                   {"move", Seconds(report.move_time)}});
  return Summary(run.model, run.loaded.records,
                 {{"tensor_bytes", TensorBytes(run.loaded.values)},
                  {"mapped_bytes", run.loaded.mapped_bytes},
                  {"checked_bytes", run.loaded.checked_bytes},
                  {"dropped_tokens", DroppedTokens(run.loaded)},
                  {"overflows", run.loaded.overflows},
                  {"device", std::string_view(ToString(run.place))},
                  {"method", NameOf(report.method)},
                  {"reason", report.reason},
                  {"direct_bytes", report.direct_bytes},
                  {"threads", run.loaded.threads},
                  {"seconds", run.seconds},
                  {"step_seconds", steps},
                  {"page_seconds", Seconds(report.page_time)},
                  {"bytes_per_second", BytesPerSecond(run)},
                  {"is_reload", Json::Bool(report.is_reload)},
                  {"copied", CopiedEntries(run.loaded)},
                  {"pageable_bytes", report.pageable_bytes},
                  {"hashes", HashEntries(run.hashes)}});
}

std::string ConvertedAsText(const Converted& converted, const std::filesystem::path& out,
                            const ConvertOptions& options) {
  std::string text;
  if (options.dry_run) {
    for (const Change& change : converted.changes) text += ChangeLine(change);
    if (converted.changes.empty()) text += TableOf(converted.records);
  }
  const auto dropped = std::count_if(converted.changes.begin(), converted.changes.end(),
                                     [](const Change& change) { return !change.to; });

  text += Cat(options.dry_run ? "Would write " : "Wrote ", Printable(StringOf(out)), ": ",
              Contents(converted.records));
  if (&OutputFormatOf(out) == &CombinedFormat()) text += options.indexed ? ", indexed" : ", plain";
  if (converted.program) text += ", for " + Printable(StringOf(*converted.program));
  if (options.rename) {
    text += Cat("; ", std::ssize(converted.changes) - dropped, " renamed or changed, ", dropped,
                " dropped");
  }
  return text + "\n";
}

std::string ConvertedAsJson(const Model& model, const Converted& converted,
                            const std::filesystem::path& out) {
  std::vector<Json> changes;
  for (const Change& change : converted.changes) {
    changes.push_back(Json::Object({{"from", std::string_view(change.from)},
                                    {"to", change.to},
                                    {"steps", JsonOfStrings(change.steps)},
                                    {"before", change.before},
                                    {"after", change.after}}));
  }
  return Summary(model, converted.records,
                 {{"output", std::string_view(StringOf(out))},
                  {"overflows", converted.overflows},
                  {"changes", changes}});
}

}  // namespace loadcombine::cli
