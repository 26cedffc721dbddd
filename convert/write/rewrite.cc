#include "convert/write/rewrite.h"

#include <set>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/format.h"
#include "convert/write/guards.h"
#include "core/cast/cast.h"
#include "core/interruption.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"
#include "serialize/format/record_codec.h"
#include "serialize/io/atomic_file.h"
#include "serialize/io/read_ahead.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/model/index.h"
#include "serialize/save/payload_copier.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

class NullSink final : public ByteSink {
 public:
  absl::Status Append(std::span<const std::byte> /*bytes*/) override { return absl::OkStatus(); }
  absl::StatusOr<std::span<const std::byte>> AppendCopy(std::span<const std::byte> bytes) override {
    return bytes;
  }
  absl::Status Overwrite(std::uint64_t /*offset*/, std::span<const std::byte> /*bytes*/) override {
    return absl::OkStatus();
  }
};

// Errors of reading name the input by themselves. Those of writing get the output's name here.
class Rewriter final : private PayloadReceiver {
 public:
  Rewriter(ByteSink& sink, WriteProgress& progress, const Model& model, const fs::path& path,
           const ConvertOptions& options, CastRules rules, Converted converted,
           const WriterFactory& make_writer = nullptr)
      : sink_(sink),
        progress_(progress),
        model_(model),
        path_(path),
        options_(options),
        rules_(std::move(rules)),
        make_writer_(make_writer ? make_writer : format_.write),
        converted_(std::move(converted)) {
    for (const auto& [key, vocab] : options.vocabs) new_vocabs_.insert(key);
  }

  absl::StatusOr<Converted> Run() {
    for (const std::string& warning : model_.warnings) LC_RETURN_IF_ERROR(Warn(warning));
    LC_RETURN_IF_ERROR(WhileUnchanged(model_.parts, [&] { return WriteAll(); }));
    LC_RETURN_IF_ERROR(StartWriter({}));
    while (!new_vocabs_.empty()) LC_RETURN_IF_ERROR(AddNextVocab());
    if (!options_.dry_run) LC_RETURN_IF_ERROR(NamingOutput(writer_->Finish()));

    if (!options_.indexed) LC_RETURN_IF_ERROR(WarnAboutLostOrder());
    if (format_.has_paddle_layout && HasTorchLayout(metadata_))
      LC_RETURN_IF_ERROR(Warn(std::string(kTorchLayoutWarning)));
    RestoreSources(converted_.records);
    return std::move(converted_);
  }

 private:
  absl::Status WriteAll() {
    if (CanSeek(model_)) {
      LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WalkRecords(model_));
      LC_RETURN_IF_ERROR(CheckInput(records));
      LC_RETURN_IF_ERROR(WriteRecords(records));
      return options_.dry_run ? absl::OkStatus() : VerifyFormatChecksums(model_);
    }
    const auto write = [&](const Record& record) { return WriteRecords({&record, 1}); };
    LC_ASSIGN_OR_RETURN(const std::vector<Record> records, WalkRecords(model_, write));
    return CheckKeepDtype(options_.keep_dtype, records);
  }

  // A file is checked first, so that a bad header near its end costs no writing.
  absl::Status CheckInput(std::span<const Record> records) {
    std::uint64_t stored_bytes = 0;
    std::uint64_t tensor_bytes = 0;  // After the casts.
    for (const Record& record : records) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(&record - records.data()));
      LC_RETURN_IF_ERROR(CheckSupported(record));
      if (!format_.holds_raw_types)
        LC_RETURN_IF_ERROR(NamingOutput(CheckHasNoRawType(record, format_.name)));
      new_vocabs_.erase(KeyOf(record));
      stored_bytes += record.bytes;
      if (record.kind == RecordKind::kVocab) continue;
      LC_ASSIGN_OR_RETURN(const Conversion conversion, rules_.ConversionOf(record));
      tensor_bytes += conversion.OutputBytes(record.bytes);
    }
    LC_RETURN_IF_ERROR(CheckKeepDtype(options_.keep_dtype, records));
    progress_.set_total(stored_bytes);
    converted_.records.reserve(records.size() + new_vocabs_.size());
    LC_RETURN_IF_ERROR(StartWriter(records));
    if (options_.dry_run) return absl::OkStatus();
    return NamingOutput(sink_.Reserve(tensor_bytes));
  }

  // `records` are all of the model's, or the first of a stream.
  absl::Status StartWriter(std::span<const Record> records) {
    if (writer_ != nullptr) return absl::OkStatus();
    const ModelInfo info = InfoOf(model_, records);
    metadata_.merge(MetadataToCarry(info));
    std::vector<Record> headers;
    if (format_.lists_records_first) {
      headers.reserve(records.size());
      for (const Record& record : records) {
        LC_RETURN_IF_ERROR(CheckInterruptionAt(headers.size()));
        LC_ASSIGN_OR_RETURN(const Conversion conversion, ConversionForWriting(rules_, record));
        headers.push_back(HeaderFor(record, conversion));
      }
    }
    auto writer =
        make_writer_(sink_, {headers, metadata_, info.variables, options_.indexed, model_.limits});
    if (!writer.ok()) return NamingOutput(writer.status());
    writer_ = *std::move(writer);
    return absl::OkStatus();
  }

  absl::Status NamingOutput(const absl::Status& status) const {
    return status.ok() ? status : Annotate(Printable(StringOf(path_)), status);
  }

  absl::Status Warn(std::string warning) {
    converted_.warnings.push_back(std::move(warning));
    return options_.warn ? options_.warn(converted_.warnings.back()) : absl::OkStatus();
  }

  absl::Status WarnAboutLostOrder() {
    std::vector<std::optional<std::string>> names;
    for (const Record& record : converted_.records) names.push_back(record.name);
    const std::optional<std::string> warning = LostOrderWarning(names);
    return warning ? Warn(*warning) : absl::OkStatus();
  }

  absl::Status BeginRecord(const Record& header) {
    converted_.records.push_back(header);
    return NamingOutput(writer_->Begin(header));
  }

  absl::Status WriteRecords(std::span<const Record> records) {
    LC_RETURN_IF_ERROR(StartWriter(records));
    records_ = records;
    payloads_.clear();
    for (const Record& record : records) {
      LC_ASSIGN_OR_RETURN(const Conversion conversion, ConversionForWriting(rules_, record));
      const bool is_copied = !options_.dry_run && !options_.vocabs.contains(KeyOf(record));
      payloads_.push_back({is_copied ? &record : nullptr, conversion});
    }
    return copier_.Copy(payloads_, *this);
  }

  bool wants_sums() const override { return writer_->stores_sums(); }

  absl::Status Begin(std::size_t index) override {
    const Record& record = records_[index];
    const std::string key = KeyOf(record);

    // New vocabularies are inserted in the order of the names. One whose name the model already has
    // replaces that record instead; for a stream, that is first known here.
    new_vocabs_.erase(key);
    while (record.name && !new_vocabs_.empty() && *new_vocabs_.begin() < key)
      LC_RETURN_IF_ERROR(AddNextVocab());

    const auto replacement = options_.vocabs.find(key);
    if (replacement == options_.vocabs.end()) {
      if (record.kind == RecordKind::kVocab && !record.name && !new_vocabs_.empty()) {
        LC_RETURN_IF_ERROR(Warn(
            Cat(Describe(record), ": this vocabulary has no name, and stays; its key is ", key)));
      }
      return BeginRecord(HeaderFor(record, payloads_[index].conversion));
    }
    if (record.kind != RecordKind::kVocab) {
      return InvalidArgument(Describe(record),
                             ": this is a tensor, so no vocabulary can have its name");
    }
    return added_vocabs_.contains(key) ? absl::OkStatus()
                                       : WriteVocab(record.name, replacement->second);
  }

  absl::Status Append(std::span<const std::byte> bytes,
                      std::span<const std::uint64_t> sums) override {
    return NamingOutput(writer_->AppendWithSums(bytes, sums));
  }

  absl::Status End(std::size_t index, std::uint64_t overflows) override {
    if (overflows == 0) return absl::OkStatus();
    converted_.overflows += overflows;
    return Warn(OverflowWarning(records_[index], overflows, payloads_[index].conversion.to()));
  }

  absl::Status AddNextVocab() {
    const std::string& name =
        *added_vocabs_.insert(new_vocabs_.extract(new_vocabs_.begin())).position;
    return WriteVocab(name, options_.vocabs.at(name));
  }

  absl::Status WriteVocab(const std::optional<std::string>& name, const Vocab& vocab) {
    LC_ASSIGN_OR_RETURN(const std::string entries, EncodeVocabEntries(vocab, model_.limits));
    Record header = HeaderOf(vocab, entries);
    header.name = name;
    LC_RETURN_IF_ERROR(BeginRecord(header));
    return NamingOutput(writer_->Append(std::as_bytes(std::span(entries))));
  }

  Record HeaderFor(const Record& record, const Conversion& conversion) const {
    Record header = HeaderAfterCast(record, conversion.to());
    if (record.kind == RecordKind::kVocab)
      header.vocab_mode = options_.vocab_mode.value_or(record.vocab_mode.value_or(VocabMode::kNfd));
    return header;
  }

  ByteSink& sink_;
  WriteProgress& progress_;
  const Model& model_;
  const fs::path& path_;
  const ConvertOptions& options_;
  CastRules rules_;
  const Format& format_ = OutputFormatOf(path_);
  WriterFactory make_writer_;
  std::set<std::string> new_vocabs_;  // Those that replace no record, and are not yet written.
  std::set<std::string> added_vocabs_;
  Metadata metadata_ = options_.metadata;
  std::unique_ptr<FormatWriter> writer_;  // Made once the model's metadata has been seen.
  PayloadCopier copier_{progress_};
  std::span<const Record> records_;  // Those that the copier is at work on.
  std::vector<Payload> payloads_;    // One for each of them.
  Converted converted_;
};

}  // namespace

absl::StatusOr<CastRules> CastRulesOf(const ConvertOptions& options) {
  return RulesForWriting(Fp16::kOff, options.dtype, options.keep_dtype);
}

absl::StatusOr<Converted> Rewrite(const Model& model, const fs::path& path,
                                  const ConvertOptions& options, Converted converted,
                                  const WriterFactory& make_writer) {
  LC_ASSIGN_OR_RETURN(CastRules rules, CastRulesOf(options));
  WriteProgress progress(options.progress);
  const auto rewrite_into = [&](ByteSink& sink) {
    return Rewriter(sink, progress, model, path, options, std::move(rules), std::move(converted),
                    make_writer)
        .Run();
  };
  if (options.dry_run) {
    NullSink discarded;
    return rewrite_into(discarded);
  }

  const std::string name = Printable(StringOf(path));
  AtomicFile file(/*overwrite=*/true, /*sync=*/true, progress);
  LC_RETURN_IF_ERROR(Annotate(name, file.Open(path)));
  absl::StatusOr<Converted> result = rewrite_into(file);
  if (result.ok()) LC_RETURN_IF_ERROR(Annotate(name, file.Commit()));
  return result;
}

absl::Status RewriteInto(ByteSink& sink, const Model& model, const fs::path& path) {
  const ConvertOptions options;
  LC_ASSIGN_OR_RETURN(CastRules rules, CastRulesOf(options));
  WriteProgress progress(options.progress);
  return Rewriter(sink, progress, model, path, options, std::move(rules), {}).Run().status();
}

}  // namespace loadcombine
