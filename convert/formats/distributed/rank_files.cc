#include "convert/formats/distributed/rank_files.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "core/parallel.h"
#include "core/platform/platform.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/model/model_files.h"

namespace loadcombine {

std::optional<std::uint64_t> NumberBetween(std::string_view prefix, std::string_view name,
                                           std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  std::uint64_t number = 0;
  const char* const last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, number);
  if (error != std::errc() || std::string_view(end, last) != suffix) return std::nullopt;
  return number;
}

StoredTensors::StoredTensors(std::vector<Record> records) {
  for (Record& record : records) {
    std::string name = KeyOf(record);
    records_.emplace(std::move(name), std::move(record));
  }
}

absl::StatusOr<Record> StoredTensors::Take(const std::string& name) {
  const auto found = records_.extract(name);
  if (found.empty())
    return Mismatched("the file does not have it; the files may be of different saves");
  return std::move(found.mapped());
}

RankFiles::RankFiles(const InputFile& input, const Limits& limits)
    : input_(input.source),
      directory_(input.directory.value_or(Directory())),
      limits_(limits),
      parts_{{input_}} {}

absl::StatusOr<std::vector<std::string>> RankFiles::ListFolder() const {
  LC_ASSIGN_OR_RETURN(std::vector<std::string> names, directory_.tree->List(directory_.path));
  std::ranges::sort(names);
  return names;
}

absl::Status RankFiles::Expect(std::string_view name) {
  if (files_.contains(name)) return absl::OkStatus();
  if (!StaysInFolder(std::string(name)) || name == "-")
    return Malformed("\"", Printable(name), "\" is not a file inside the checkpoint's folder");
  const bool is_input = PathInNameOf(*input_).filename() == name;
  files_.emplace(name, is_input ? input_ : nullptr);
  return limits_.Check(Limit::kRecords, files_.size());
}

absl::StatusOr<std::shared_ptr<ByteSource>> RankFiles::Open(std::string_view name) {
  std::shared_ptr<ByteSource>& file = files_.at(std::string(name));
  if (file != nullptr) return file;
  if (!opener_) {
    std::vector<std::string> names;
    for (const auto& [each, source] : files_) {
      if (source == nullptr) names.push_back(each);
    }
    opener_.emplace(*directory_.tree, files_.size());
    opener_->WillOpen(directory_.path, std::move(names), read_headers_);
  }
  LC_ASSIGN_OR_RETURN(const auto opened, opener_->Open(directory_.path / name));
  LC_ASSIGN_OR_RETURN(file, Seekable(opened, limits_));
  parts_.push_back({file});
  return file;
}

void RankFiles::WillOpenMetadata(const std::vector<std::string>& names) const {
  directory_.tree->WillOpen(
      {.folder = directory_.path, .names = names, .are_opened_briefly = true});
}

absl::StatusOr<std::shared_ptr<ByteSource>> RankFiles::OpenMetadata(const std::string& name) {
  LC_ASSIGN_OR_RETURN(const auto opened, directory_.tree->OpenBriefly(directory_.path / name));
  LC_ASSIGN_OR_RETURN(std::shared_ptr<ByteSource> file, Seekable(opened, limits_));
  parts_.push_back({file});
  return file;
}

absl::StatusOr<Checkpoint> RankFiles::Read(const std::shared_ptr<ByteSource>& source,
                                           std::initializer_list<std::string_view> formats,
                                           const OpenOptions& options, bool is_nested) {
  LC_ASSIGN_OR_RETURN(const InputFile file, InputFile::From(source, options.limits));
  LC_ASSIGN_OR_RETURN(const Format* found, RecognizeFormat(file));
  if (std::ranges::count(formats, found->name) == 0) {
    return Malformed(source->name(), ": ",
                     DiagnoseFailedDownload(file.head).value_or(
                         "this is not what a rank saves; the file is incomplete or damaged"));
  }
  Format format = *found;
  if (is_nested) format.read = format.read_nested;
  return ReadCheckpoint(format, file, options);
}

void RankFiles::Absorb(Checkpoint& part) {
  std::ranges::move(std::exchange(part.omitted, {}), std::back_inserter(omitted_));
  std::ranges::move(std::exchange(part.warnings, {}), std::back_inserter(warnings_));
  if (part.verify_checksums) AddChecksums(std::exchange(part.verify_checksums, nullptr));
}

absl::StatusOr<Checkpoint> RankFiles::Finish(Checkpoint whole, const char* layout) && {
  // A conversion must know every file, so that it replaces none.
  std::vector<std::string> absent;
  for (const auto& [name, file] : files_) {
    const absl::Status status = Open(name).status();
    if (!IsMissing(status)) LC_RETURN_IF_ERROR(status);
    if (!status.ok()) absent.push_back(name);
  }
  if (!absent.empty()) {
    whole.defect = Missing(input_->name(), ": the folder lacks ", ListOfNames(absent),
                           ", which the metadata names, though for no tensor that is read");
    warnings_.emplace_back(whole.defect.message());
  }

  std::uint64_t stored_bytes = 0;
  for (const ModelPart& part : parts_) stored_bytes += part.source->size().value_or(0);
  LC_RETURN_IF_ERROR(CheckRecords(whole.records, stored_bytes, limits_));
  LC_RETURN_IF_ERROR(CheckRecords(whole.arrays, stored_bytes, limits_));

  whole.context[kLayoutKey] = layout;
  whole.files = std::move(parts_);
  std::ranges::move(omitted_, std::back_inserter(whole.omitted));
  std::ranges::move(warnings_, std::back_inserter(whole.warnings));
  if (checks_.empty()) return whole;

  // A model's information is copied often, and there is a check for each piece.
  whole.verify_checksums = [checks =
                                std::make_shared<const decltype(checks_)>(std::move(checks_))] {
    ReadAhead ahead;
    for (const Check& check : *checks) {
      if (check.announce) check.announce(ahead);
    }
    ahead.Start();

    constexpr std::size_t kMaxThreads = 16;
    const std::size_t threads = std::min(UsableCpus(), kMaxThreads);
    return ParallelFor(
        checks->size(), std::min(threads, checks->size()),
        [&](std::size_t i, std::size_t /*worker*/) { return (*checks)[i].verify(); });
  };
  return whole;
}

}  // namespace loadcombine
