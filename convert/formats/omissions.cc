#include "convert/formats/omissions.h"

#include <algorithm>

#include "core/status.h"

namespace loadcombine {
namespace {

constexpr std::size_t kMaxOmissionWarnings = 16;
constexpr std::string_view kWhereAllAreListed = "`loadcombine inspect` lists all";

}  // namespace

Omission OmittedBytes(const ByteRange& range, std::string reason) {
  return {Cat("the range of ", Counted(range.bytes, "byte"), " at offset ", range.offset),
          std::move(reason)};
}

std::vector<Omission> OmittedFromArchive(const ArchiveReader& reader) {
  std::vector<Omission> omitted;
  for (const auto& [range, reason] : reader.unused())
    omitted.push_back(OmittedBytes(range, reason));
  if (const TarLayout* tar = reader.tar_layout(); tar != nullptr && tar->IsCut()) {
    omitted.push_back({Cat("whatever followed offset ", tar->size),
                       "the tar archive does not end as one does, and may be cut short"});
  }
  return omitted;
}

std::vector<std::string> WarningsAbout(std::span<const Omission> omitted) {
  struct Group {
    const Omission* first;
    std::vector<std::string> names;
  };
  std::vector<Group> groups;
  std::vector<std::string> others;
  for (const Omission& each : omitted) {
    if (each.is_harmless) continue;
    const auto group = std::ranges::find_if(groups, [&](const Group& other) {
      return other.first->file == each.file && other.first->reason == each.reason;
    });
    if (group != groups.end()) {
      group->names.push_back(each.name);
    } else if (groups.size() < kMaxOmissionWarnings) {
      groups.push_back({&each, {each.name}});
    } else {
      others.push_back(each.name);
    }
  }

  std::vector<std::string> warnings;
  warnings.reserve(groups.size() + 1);
  for (const auto& [first, names] : groups) {
    warnings.push_back(Cat(first->file, ": ", ListOfNames(names),
                           names.size() == 1 ? " is" : " are", " left out: ", first->reason,
                           names.size() > kMaxNamesShown ? Cat("; ", kWhereAllAreListed) : ""));
  }
  if (!others.empty())
    warnings.push_back(Cat("also left out: ", ListOfNames(others), "; ", kWhereAllAreListed));
  return warnings;
}

}  // namespace loadcombine
