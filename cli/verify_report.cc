#include "cli/verify_report.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cli/json_values.h"
#include "cli/summary.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine::cli {
namespace {

// The length of the folder that all the files' paths start with, and that the text leaves out.
std::size_t CommonFolderLength(const std::vector<FileHash>& files) {
  std::string common = files.empty() ? "" : StringOf(files.front().file);
  for (const FileHash& each : files)
    common.erase(std::ranges::mismatch(common, StringOf(each.file)).in1, common.end());
  return common.rfind('/') + 1;
}

std::string DescribeOrigin(const HashComparison& comparison) {
  switch (comparison.origin) {
    case HashOrigin::kHubCache:
      return "the Hugging Face cache's hashes";
    case HashOrigin::kHubDownload:
      return "the hashes that `hf download` recorded";
    case HashOrigin::kLfsPointer:
      return "Git LFS pointers";
    default:
      return comparison.origin_file.extension() == ".sha256"
                 ? ".sha256 files"
                 : Printable(StringOf(comparison.origin_file));
  }
}

std::string HeadingFor(const FileHash& file) {
  if (!file.comparison)
    return file.status == HashStatus::kNoHash ? "No hash for" : "Missing or unreadable";
  const std::string origin = DescribeOrigin(*file.comparison);
  return file.status == HashStatus::kMatched
             ? "Verified against " + origin
             : Cat("Different from ", origin, ", perhaps on purpose");
}

std::string ChecksumLine(const Verified& verified, std::string_view format) {
  if (verified.has_checksums)
    return Cat("Every checksum", verified.unverified.empty() ? "" : " of the rest", " holds.\n");
  if (verified.hashes.covers_weights) return "";
  const bool has_match =
      std::ranges::count(verified.hashes.files, HashStatus::kMatched, &FileHash::status) > 0;
  return Cat(format == "plain" ? "A " : "This ", format, " file has no checksums, so ",
             has_match ? "where no hash matched, " : "", "only its structure was checked.\n");
}

std::string ScanLines(const ScanReport& scan) {
  constexpr std::size_t kMaxNamed = 3;
  std::vector<std::string> expected;
  for (const Finding& finding : scan.findings) {
    if (finding.is_expected) expected.push_back(finding.name);
  }
  const std::size_t suspects = scan.findings.size() - expected.size();
  return Cat("Scanned ", Counted(scan.scanned, "floating-point tensor"),
             scan.skipped > 0 ? Cat(", and skipped ", Counted(scan.skipped, "other record")) : "",
             ": NaNs, infinities or long runs of zeros in ", suspects > 0 ? Cat(suspects) : "none",
             "\n",
             expected.empty() ? ""
                              : Cat("All zeros, as a new bias or LoRA matrix is: ",
                                    ListOfNames(expected, kMaxNamed), "\n"));
}

Json ScanAsJson(const ScanReport& scan) {
  std::vector<Json> findings;
  for (const Finding& each : scan.findings) {
    findings.push_back(
        Json::Object({{"name", std::string_view(each.name)},
                      {"elements", each.elements},
                      {"nans", each.nans},
                      {"infinities", each.infinities},
                      {"first_not_finite", JsonOrNull(each.first_not_finite)},
                      {"zeros", each.zeros},
                      {"longest_zero_run", each.longest_zero_run},
                      {"longest_zero_run_start", JsonOrNull(each.longest_zero_run_start)},
                      {"is_expected", Json::Bool(each.is_expected)}}));
  }
  return Json::Object(
      {{"scanned", scan.scanned}, {"skipped", scan.skipped}, {"findings", findings}});
}

}  // namespace

std::string HashLines(const HashReport& report) {
  const std::size_t folder_length = CommonFolderLength(report.files);
  std::map<std::pair<HashStatus, std::string>, std::vector<std::string>> groups;
  for (const FileHash& each : report.files)
    groups[{each.status, HeadingFor(each)}].push_back(StringOf(each.file).substr(folder_length));

  constexpr std::size_t kMaxNamed = 12;
  std::string text;
  for (const auto& [key, names] : groups)
    text += Cat(key.second, ": ", ListOfNames(names, kMaxNamed), "\n");
  return text;
}

std::vector<Json> HashEntries(const HashReport& report) {
  std::vector<Json> entries;
  for (const FileHash& each : report.files) {
    Json::Members entry = {{"file", std::string_view(StringOf(each.file))},
                           {"status", NameOf(each.status)}};
    if (const std::optional<HashComparison>& compared = each.comparison) {
      entry.insert(entry.end(), {{"origin", NameOf(compared->origin)},
                                 {"origin_file", std::string_view(StringOf(compared->origin_file))},
                                 {"algorithm", NameOf(compared->algorithm)},
                                 {"expected", std::string_view(compared->expected)},
                                 {"actual", std::string_view(compared->actual)}});
    }
    entries.push_back(Json::Object(entry));
  }
  return entries;
}

std::string VerifyAsText(const Verified& verified) {
  const std::vector<Record>& records = verified.loaded.records;
  const std::string_view format = FormatOf(verified.model, records);
  const bool may_lack_records = format == "plain" && !verified.hashes.covers_weights;
  return Cat(
      "OK: ", Contents(records),
      ProgramClause(verified.model, ", as expected by ",
                    may_lack_records
                        ? "; with no program to count them, missing records would not show"
                        : ""),
      "\n",
      verified.unverified.empty() ? ""
                                  : Cat("Not verified: ", ListOfNames(verified.unverified), "\n"),
      HashLines(verified.hashes), ChecksumLine(verified, format),
      verified.scan ? ScanLines(*verified.scan) : "", "Digest: ", verified.loaded.digest, "\n");
}

std::string VerifyAsJson(const Verified& verified) {
  return Summary(verified.model, verified.loaded.records,
                 {{"format", FormatOf(verified.model, verified.loaded.records)},
                  {"digest", std::string_view(verified.loaded.digest)},
                  {"dropped_tokens", DroppedTokens(verified.loaded)},
                  {"unverified", JsonOfStrings(verified.unverified)},
                  {"has_checksums", Json::Bool(verified.has_checksums)},
                  {"hashes_cover_weights", Json::Bool(verified.hashes.covers_weights)},
                  {"hashes", HashEntries(verified.hashes)},
                  {"scan", verified.scan ? ScanAsJson(*verified.scan) : Json::Null()}});
}

}  // namespace loadcombine::cli
