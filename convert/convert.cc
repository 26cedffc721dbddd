#include "loadcombine/convert/convert.h"

#include <algorithm>

#include "core/numbers.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/atomic_file.h"
#include "serialize/file_type.h"
#include "serialize/index.h"
#include "serialize/model_files.h"
#include "serialize/record_codec.h"
#include "serialize/record_writer.h"
#include "serialize/run_reader.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSliceBytes = 1 << 20;

// Errors of reading name the input by themselves. Those of writing get the output's name here.
class Converter {
 public:
  Converter(const Model& model, const fs::path& path, const ConvertOptions& options)
      : model_(model), path_(path), options_(options), next_vocab_(options.vocabs.begin()) {}

  absl::StatusOr<Converted> Run() {
    LC_RETURN_IF_ERROR(OfOutput(file_.Open(path_)));
    LC_RETURN_IF_ERROR(WhileUnchanged(SourcesOf(model_.parts), [&] {
      // A file is checked first, so that a bad header near its end costs no writing.
      if (CanSeek(model_)) {
        LC_ASSIGN_OR_RETURN(const std::vector<Record> records, BuildIndex(model_));
        progress_.total = 0;
        for (const Record& record : records) *progress_.total += record.bytes;
      }
      return WalkRecords(model_, [&](const Record& record) { return Take(record); }).status();
    }));
    while (next_vocab_ != options_.vocabs.end())
      LC_RETURN_IF_ERROR(WriteNextVocab(/*is_new=*/true));
    LC_RETURN_IF_ERROR(OfOutput(writer().Finish()));
    LC_RETURN_IF_ERROR(OfOutput(file_.Commit()));
    if (has_cast_) WarnOfProgram("declares other dtypes");
    return std::move(converted_);
  }

 private:
  absl::Status OfOutput(const absl::Status& status) const {
    return status.ok() ? status : Within(Printable(path_.native()), status);
  }

  void WarnOfProgram(std::string_view difference) {
    if (!model_.program) return;
    converted_.warnings.push_back(Cat(Printable(model_.program->native()), " ", difference,
                                      ", so the new file does not fit it"));
  }

  RecordWriter& writer() {
    if (!writer_)
      writer_.emplace(file_, options_.indexed ? std::optional(metadata_) : std::nullopt);
    return *writer_;
  }

  absl::Status Begin(const Record& header) {
    converted_.records.push_back(header);
    return OfOutput(writer().Begin(header));
  }

  absl::Status Take(const Record& record) {
    if (!writer_ && record.seal)
      metadata_.insert(record.seal->metadata->begin(), record.seal->metadata->end());
    if (!record.name) return Copy(record);
    const bool is_replaced = options_.vocabs.contains(*record.name);
    if (is_replaced && record.kind != RecordKind::kVocab) {
      return InvalidArgument(Describe(record),
                             ": this is a tensor, so no vocabulary can have its name");
    }
    while (next_vocab_ != options_.vocabs.end() && next_vocab_->first <= *record.name) {
      LC_RETURN_IF_ERROR(WriteNextVocab(/*is_new=*/next_vocab_->first != *record.name));
    }
    return is_replaced ? absl::OkStatus() : Copy(record);
  }

  absl::Status WriteNextVocab(bool is_new) {
    const auto& [name, vocab] = *next_vocab_++;
    if (is_new) WarnOfProgram(Cat("has no variable ", Printable(name)));
    LC_ASSIGN_OR_RETURN(const std::string entries, EncodeVocabEntries(vocab));
    Record header = HeaderOf(vocab, entries);
    header.name = name;
    LC_RETURN_IF_ERROR(Begin(header));
    return OfOutput(writer().Append(std::as_bytes(std::span(entries))));
  }

  Record HeaderFor(Record record) const {
    record.source = nullptr;
    record.seal = nullptr;
    if (record.kind == RecordKind::kVocab) {
      record.vocab_mode = options_.vocab_mode.value_or(record.vocab_mode.value_or(VocabMode::kNfd));
    } else if (options_.dtype && IsFloating(record.dtype)) {
      record.bytes = record.bytes / SizeOf(record.dtype) * SizeOf(*options_.dtype);
      record.dtype = *options_.dtype;
    }
    return record;
  }

  absl::Status Copy(const Record& record) {
    const Record header = HeaderFor(record);
    has_cast_ |= header.dtype != record.dtype;
    LC_RETURN_IF_ERROR(Begin(header));
    std::uint64_t overflows = 0;
    for (std::uint64_t done = 0; done < record.bytes; done += kSliceBytes) {
      std::span<std::byte> slice(stored_.data(),
                                 std::min<std::uint64_t>(kSliceBytes, record.bytes - done));
      LC_RETURN_IF_ERROR(reader_.Read(record, done, slice));
      progress_.done += slice.size();
      if (header.dtype != record.dtype) {
        const std::size_t count = slice.size() / SizeOf(record.dtype);
        cast_.resize(count * SizeOf(header.dtype));
        overflows += CastFloats(record.dtype, slice.data(), header.dtype, cast_.data(), count);
        slice = cast_;
      }
      LC_RETURN_IF_ERROR(OfOutput(writer().Append(slice)));
      if (options_.progress && !options_.progress(progress_))
        return absl::CancelledError("the conversion was cancelled");
    }
    if (overflows == 0) return absl::OkStatus();
    converted_.overflows += overflows;
    converted_.warnings.push_back(Cat(
        Describe(record), ": ", Counted(overflows, "value"), " overflowed ", NameOf(header.dtype),
        " and became ", header.dtype == DataType::kFloat8E4M3FN ? "NaN" : "infinity"));
    return absl::OkStatus();
  }

  const Model& model_;
  const fs::path& path_;
  const ConvertOptions& options_;
  std::map<std::string, Vocab>::const_iterator next_vocab_;
  Metadata metadata_ = options_.metadata;
  AtomicFile file_{/*overwrite=*/true, /*sync=*/true};
  std::optional<RecordWriter> writer_;  // Made once the model's metadata has been seen.
  RunReader reader_;
  std::vector<std::byte> stored_ = std::vector<std::byte>(kSliceBytes);
  std::vector<std::byte> cast_;
  Progress progress_;
  bool has_cast_ = false;
  Converted converted_;
};

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

bool IsPacked(const fs::path& path) {
  if (LocalFiles().KindOf(path) != FileTree::Kind::kFile) return false;
  const auto source = OpenFile(path);
  return source.ok() && PackingOf(**source).value_or(std::nullopt).has_value();
}

}  // namespace

absl::StatusOr<Converted> Convert(const Model& model, const fs::path& path,
                                  const ConvertOptions& options) {
  if (options.dtype && !IsFloating(*options.dtype)) {
    return InvalidArgument("tensors can be cast only to a floating type, not to ",
                           NameOf(*options.dtype));
  }
  if (!options.indexed && !options.metadata.empty())
    return InvalidArgument("a plain file cannot hold metadata");
  return WithoutExceptions([&] { return Converter(model, path, options).Run(); });
}

absl::StatusOr<fs::path> ResolveOutput(const fs::path& in, const Model& model,
                                       const fs::path& out) {
  if (out == "-") return "/dev/stdout";
  const std::string label = Printable(out.native());
  for (fs::path outer = in; outer.has_relative_path(); outer = outer.parent_path()) {
    if ((in == out || IsSameFile(outer, out)) && IsPacked(outer)) {
      return InvalidArgument(label,
                             ": a packed model cannot be converted in place; name a new file");
    }
  }
  if (in.lexically_normal() == out.lexically_normal() || IsSameFile(in, out)) {
    LC_ASSIGN_OR_RETURN(const ModelFiles files, FindModelFiles(in, LocalFiles()));
    if (files.parameters) return *files.parameters;
    return InvalidArgument(label,
                           ": this model has no one parameter file to replace; name a new file");
  }
  if (model.program && IsSameFile(*model.program, out)) {
    return InvalidArgument(label, ": this is the model's program; name a parameter file to write");
  }
  if (!out.has_filename() || LocalFiles().KindOf(out) == FileTree::Kind::kFolder) {
    return InvalidArgument(label, ": this is a folder; name a parameter file to write");
  }
  return out;
}

}  // namespace loadcombine
