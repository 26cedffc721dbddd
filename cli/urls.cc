#include "cli/urls.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/platform/hand_over.h"
#include "core/platform/paths.h"
#include "core/status.h"

namespace loadcombine::cli {
namespace {

constexpr const char* kPythonCommand = "loadcombine-python";

// Python's is_url has the same rule, except that here a file of that name comes first.
bool IsUrl(const std::string& text) {
  const std::size_t end = text.find("://");
  if (end == std::string::npos || end < 2 || !absl::ascii_isalpha(text[0])) return false;
  const auto is_of_scheme = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_+.:-").find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(text.substr(0, end), is_of_scheme) &&
         LocalFiles().KindOf(text).value_or(FileTree::Kind::kAbsent) == FileTree::Kind::kAbsent;
}

absl::Status RefuseUrl(std::string_view why) {
  return WithErrorKind(ErrorKind::kUnsupported, InvalidArgument(why));
}

absl::Status CheckReadsUrls(Runner run) {
  if (run == RunBench)
    return RefuseUrl("bench times local files; `loadcombine load URL` times a load from a URL");
  if (run == RunCondition || run == RunExportTagger)
    return RefuseUrl("this subcommand reads no URLs; download the files first");
  return absl::OkStatus();
}

absl::Status HandOverToPython(const Arguments& arguments) {
  absl::Status failure = HandOver(kPythonCommand, arguments.launcher.front(), arguments.words);
  if (!IsMissing(failure)) return failure;
  return RefuseUrl(Cat("a URL is read by ", kPythonCommand,
                       ", which is not on the PATH: pip install 'loadcombine[urls]'"));
}

}  // namespace

absl::Status OpenUrls(Arguments& arguments, const UrlOpener& open_url) {
  if (arguments.run != RunDiff && IsUrl(arguments.other))
    return RefuseUrl("a URL cannot be written to: write a file, and upload that");
  if (arguments.sums && IsUrl(StringOf(*arguments.sums)))
    return RefuseUrl("--sums takes a local file; download the list first");

  for (const auto& [path, tree] : {std::pair(&arguments.model, &arguments.model_tree),
                                   std::pair(&arguments.other, &arguments.other_tree),
                                   std::pair(&arguments.program, &arguments.program_tree)}) {
    if (!IsUrl(*path)) continue;
    LC_RETURN_IF_ERROR(CheckReadsUrls(arguments.run));
    if (!open_url) return HandOverToPython(arguments);

    LC_ASSIGN_OR_RETURN(OpenedUrl opened, open_url(*path));
    *path = std::move(opened.path);
    *tree = std::move(opened.files);
  }
  return absl::OkStatus();
}

}  // namespace loadcombine::cli
