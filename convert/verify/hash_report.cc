#include "convert/verify/hash_report.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/while_unchanged.h"

namespace loadcombine {
namespace {

// Git stores no larger file outside LFS on the hub.
constexpr std::uint64_t kMaxGitFileBytes = 64 << 20;
constexpr std::size_t kMaxFilesDescribed = 4;

bool HashMatches(const HashComparison& comparison) {
  return comparison.actual == comparison.expected;
}

// Reads the file again for the other algorithm only if the first one fails.
absl::StatusOr<HashComparison> CompareOneHash(const FileHasher& hashed, const ExpectedHash& hash) {
  HashComparison first = hash.comparison;
  first.actual = hashed.Hex(first.algorithm);
  if (HashMatches(first) || !hash.other_algorithm) return first;
  if (hash.other_algorithm == HashAlgorithm::kGitSha256 && hashed.hashed_bytes() > kMaxGitFileBytes)
    return first;

  HashComparison other = hash.comparison;
  other.algorithm = *hash.other_algorithm;
  FileHasher again(hashed.file());
  again.Start({other.algorithm});
  while (again.is_under_way()) LC_RETURN_IF_ERROR(again.Advance());
  other.actual = again.Hex(other.algorithm);
  return HashMatches(other) ? other : first;
}

// The file's hashes, with the one candidate that it has or should have.
absl::StatusOr<std::vector<ExpectedHash>> HashesToCompare(const CheckedFile& file) {
  std::vector<ExpectedHash> hashes = file.hashes;
  if (file.candidates.empty()) return hashes;

  const std::string actual = file.hasher->Hex(HashAlgorithm::kSha256);
  const auto found = std::ranges::find_if(file.candidates, [&](const ExpectedHash& hash) {
    return hash.comparison.expected == actual;
  });
  if (found == file.candidates.end() && file.candidates.size() > 1) {
    return Mismatched(Printable(StringOf(file.candidates.front().comparison.origin_file)),
                      " has neither the name of ", Printable(StringOf(file.path)),
                      " nor its sha256, which is ", actual,
                      "; the file is damaged, or the list is of other files");
  }
  hashes.push_back(found != file.candidates.end() ? *found : file.candidates.front());
  return hashes;
}

std::string DescribeHashMismatch(const CheckedFile& file, const ExpectedHash& hash,
                                 const HashComparison& comparison) {
  const std::uint64_t bytes = file.hasher->hashed_bytes();
  return Cat("its ", NameOf(comparison.algorithm), " is ", comparison.actual, ", but ",
             hash.described, " says ", comparison.expected,
             hash.bytes.value_or(bytes) == bytes ? ""
                                                 : Cat(", and it has ", Counted(bytes, "byte"),
                                                       " instead of ", hash.bytes.value_or(0)));
}

// Gathers the results of all files, so that one error names every damaged one.
class HashReportBuilder {
 public:
  absl::Status Add(const CheckedFile& file) {
    if (!file.unreadable.ok()) {
      report_.files.push_back({file.path, HashStatus::kUnreadable});
      if (!IsMissing(file.unreadable))
        report_.warnings.push_back(Cat(file.unreadable.message(), "; it is not verified"));
      return absl::OkStatus();
    }

    LC_ASSIGN_OR_RETURN(const std::vector<ExpectedHash> hashes, HashesToCompare(file));
    std::vector<HashComparison> comparisons;
    for (const ExpectedHash& hash : hashes) {
      LC_ASSIGN_OR_RETURN(comparisons.emplace_back(), CompareOneHash(*file.hasher, hash));
    }
    if (hashes.empty()) report_.files.push_back({file.path, HashStatus::kNoHash});

    const bool has_match = std::ranges::any_of(comparisons, HashMatches);
    if (!has_match && file.role == CheckedFile::Role::kWeights)
      unmatched_.push_back(StringOf(file.path));
    for (std::size_t i = 0; i < hashes.size(); ++i)
      AddComparison(file, hashes[i], comparisons[i], has_match);
    return absl::OkStatus();
  }

  absl::StatusOr<HashReport> Finish() && {
    if (!damaged_.empty()) {
      const std::span<const std::string> rest = std::span(damaged_).subspan(1);
      return DataLoss(first_damage_, rest.empty() ? "" : "; also damaged: ", ListOfNames(rest));
    }
    report_.covers_weights = unmatched_.empty();
    if (!unmatched_.empty()) {
      report_.no_hash_warning = Cat("there is no hash to verify ",
                                    ListOfNames(unmatched_, kMaxFilesDescribed), " against");
    }
    return std::move(report_);
  }

 private:
  // A hash that nobody asked for shows damage only if the file cannot have outlived it.
  void AddComparison(const CheckedFile& file, const ExpectedHash& hash,
                     const HashComparison& comparison, bool has_match) {
    if (HashMatches(comparison)) {
      report_.files.push_back({file.path, HashStatus::kMatched, comparison});
      return;
    }

    const std::string name = Printable(StringOf(file.path));
    const std::string difference = DescribeHashMismatch(file, hash, comparison);
    const bool is_found_list = !hash.is_given && comparison.origin == HashOrigin::kSumsFile;
    if (hash.is_older_than_file || (is_found_list && has_match)) {
      report_.files.push_back({file.path, HashStatus::kOutdated, comparison});
      report_.warnings.push_back(
          has_match ? Cat(name, ": ", difference, "; another hash matches, so that one is outdated")
                    : Cat(name, " is not verified: ", difference,
                          "; the file was written later, so it may have been replaced on purpose; "
                          "if not, ",
                          hash.advice));
      return;
    }

    if (damaged_.empty())
      first_damage_ = Cat(name, " is damaged or was changed: ", difference, "; ", hash.advice);
    if (damaged_.empty() || damaged_.back() != file.path) damaged_.push_back(StringOf(file.path));
  }

  HashReport report_;
  std::vector<std::string> unmatched_;  // Of the files with weights.
  std::vector<std::string> damaged_;
  std::string first_damage_;
};

}  // namespace

std::string_view NameOf(HashAlgorithm algorithm) {
  constexpr std::array kNames = {"sha256", "sha1", "git-sha1", "git-sha256"};
  return kNames.at(static_cast<std::size_t>(algorithm));
}

std::string_view NameOf(HashOrigin origin) {
  constexpr std::array kNames = {"hub_cache", "hub_download", "sums_file", "lfs_pointer"};
  return kNames.at(static_cast<std::size_t>(origin));
}

std::string_view NameOf(HashStatus status) {
  constexpr std::array kNames = {"matched", "no_hash", "outdated", "unreadable"};
  return kNames.at(static_cast<std::size_t>(status));
}

absl::StatusOr<HashReport> CompareHashes(std::span<const CheckedFile> files) {
  std::vector<ModelPart> hashed;
  for (const CheckedFile& file : files) {
    if (file.unreadable.ok() && file.has_expected_hash()) hashed.push_back({file.hasher->file()});
  }

  // A comparison may read its file again.
  return WhileUnchanged(hashed, [&]() -> absl::StatusOr<HashReport> {
    HashReportBuilder builder;
    for (const CheckedFile& file : files) LC_RETURN_IF_ERROR(builder.Add(file));
    return std::move(builder).Finish();
  });
}

absl::Status ExplainByHashes(const absl::Status& failure, std::span<const CheckedFile> files) {
  const absl::StatusOr<HashReport> report = CompareHashes(files);
  if (absl::IsDataLoss(report.status()))
    return DataLoss(report.status().message(), "; reading it failed too: ", failure.message());
  if (!report.ok() || IsMissing(failure)) return failure;

  std::set<std::filesystem::path> matched;
  for (const FileHash& each : report->files) {
    if (each.status == HashStatus::kMatched) matched.insert(each.file);
  }
  const auto is_whole = [&](const CheckedFile& file) {
    return file.role == CheckedFile::Role::kOther || matched.contains(file.path);
  };
  if (matched.empty() || !std::ranges::all_of(files, is_whole)) return failure;
  return WithMessage(failure, Cat(failure.message(),
                                  "; yet the hashes match, so another download would be the same"));
}

}  // namespace loadcombine
