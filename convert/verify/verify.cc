#include "loadcombine/convert/verify.h"

#include <algorithm>
#include <utility>

#include "convert/formats/omissions.h"
#include "convert/verify/findings.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

// All that was not decoded: what is left out, and tensors with no stored bytes.
std::vector<std::string> UnverifiedNames(const Model& model) {
  std::vector<std::string> names = UnverifiableNames(model);
  for (const Omission& each : model.omitted) {
    if (!each.is_harmless || each.reason == kOneOfSeveralShards) names.push_back(each.name);
  }
  return names;
}

// A file that was cast to 16 bits passes its program's checks, though Paddle alone cannot run it.
void WarnIfHalved(Verified& verified) {
  const Model& model = verified.model;
  if (!model.program) return;
  std::size_t halved = 0;
  auto record = verified.loaded.records.begin();
  for (const ModelPart& part : model.parts) {
    for (const RecordSpec& spec : part.expected.value_or(std::vector<RecordSpec>())) {
      if (record == verified.loaded.records.end()) break;
      if (record->kind != RecordKind::kVocab && spec.dtype && record->dtype != spec.dtype) ++halved;
      ++record;
    }
  }
  if (halved == 0) return;
  verified.warnings.push_back(Cat(Printable(StringOf(*model.program)),
                                  " declares a wider dtype for ", Counted(halved, "tensor"),
                                  ", so Paddle runs this model only with the plugin"));
}

absl::StatusOr<Verified> VerifyOpenModel(const Model& model, HashChecker& checker,
                                         const VerifyOptions& options) {
  // Reading and hashing overlap, so progress is that of whichever has more to do.
  Progress read;
  const auto report_progress = [&](const Progress& hashed) {
    const auto& report = options.reading.progress;
    const bool follows_hashes = hashed.total.value_or(UINT64_MAX) > read.total.value_or(0);
    return !report || report(follows_hashes ? hashed : read);
  };
  LoadOptions reading = options.reading;
  if (reading.progress) {
    reading.progress = [&](const Progress& now) {
      read = now;
      return report_progress(checker.progress());
    };
  }

  Verified verified{.model = model};
  ValueScan scan;
  const auto read_model = [&]() -> absl::Status {
    LC_ASSIGN_OR_RETURN(verified.loaded,
                        VerifyAndScan(model, reading, options.scan ? &scan : nullptr));
    return absl::OkStatus();
  };
  LC_ASSIGN_OR_RETURN(verified.hashes, checker.Check(read_model, report_progress));

  const std::vector<Record>& records = verified.loaded.records;
  verified.has_checksums =
      std::ranges::any_of(records, [](const Record& record) { return record.seal != nullptr; }) ||
      InfoOf(model).verify_checksums;
  verified.unverified = UnverifiedNames(model);
  verified.warnings = verified.hashes.warnings;
  WarnIfHalved(verified);
  if (options.scan) verified.scan = ReportOfScan(scan, records, verified.warnings);
  return verified;
}

OpenOptions OpeningForVerifying(const VerifyOptions& options) {
  OpenOptions opening = options.opening;
  if (opening.prefetch_bytes == 0) opening.prefetch_bytes = kDefaultPrefetchBytes;
  return opening;
}

HashChecker CheckerFor(const VerifyOptions& options) {
  return HashChecker({.sums = options.sums, .threads = options.reading.threads});
}

}  // namespace

absl::StatusOr<Verified> VerifyModel(const Model& model, HashChecker& checker,
                                     const VerifyOptions& options) {
  return WithoutExceptions([&] { return VerifyOpenModel(model, checker, options); });
}

absl::StatusOr<Verified> VerifyModel(const std::filesystem::path& path,
                                     const VerifyOptions& options, const FileTree& files) {
  return WithoutExceptions([&] {
    HashChecker checker = CheckerFor(options);
    return VerifyOpenModel(OrThrow(checker.Open(path, OpeningForVerifying(options), files)),
                           checker, options);
  });
}

absl::StatusOr<Verified> VerifyModel(const std::shared_ptr<ByteSource>& source,
                                     const VerifyOptions& options) {
  return WithoutExceptions([&] {
    HashChecker checker = CheckerFor(options);
    return VerifyOpenModel(OrThrow(checker.Open(source, OpeningForVerifying(options))), checker,
                           options);
  });
}

}  // namespace loadcombine
