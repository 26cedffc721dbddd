#include "convert/formats/omissions.h"

#include <algorithm>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

constexpr std::size_t kMaxNamesShown = 32;
constexpr std::size_t kMaxOmissionWarnings = 16;
constexpr std::string_view kWhereAllAreListed = "`loadcombine inspect` lists all";

}  // namespace

std::string ListOfNames(std::span<const std::string> names) {
  constexpr std::size_t kMaxNameBytes = 256;
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == kMaxNamesShown) return Cat(list, " and ", names.size() - i, " more");
    if (i > 0) list += i + 1 == names.size() ? " and " : ", ";
    list += names[i].empty() ? "\"\"" : Printable(names[i].substr(0, kMaxNameBytes));
    if (names[i].size() > kMaxNameBytes) list += "...";
  }
  return list;
}

Omission OmittedBytes(const ByteRange& range, std::string reason) {
  return {Cat("the range of ", Counted(range.bytes, "byte"), " at offset ", range.offset),
          std::move(reason)};
}

std::vector<Omission> OmittedFromZip(const ZipLayout& layout) {
  std::vector<Omission> omitted;
  for (const ByteRange& range : layout.unused) {
    const bool is_before = layout.extent && range.end() == layout.extent->offset;
    omitted.push_back(OmittedBytes(
        range, is_before ? "the file has several zip archives end to end, and only the last is read"
                         : "the zip's directory does not account for these bytes"));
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
