// The results as a table and as JSON.
#include "cli/bench/results.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "cli/json_values.h"
#include "cli/table.h"
#include "convert/json/json.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine::cli {
namespace {

std::string InMilliseconds(double seconds) {
  return absl::StrFormat("%.*f", seconds >= 0.1 ? 0 : seconds >= 0.01 ? 1 : 2, seconds * 1e3);
}

std::string TimesCell(const Times& times) {
  if (times.empty()) return "-";
  if (times.size() == 1) return InMilliseconds(times[0]);
  return Cat(InMilliseconds(MedianOf(times)), " (", InMilliseconds(std::ranges::min(times)), " to ",
             InMilliseconds(std::ranges::max(times)), ")");
}

Json TimesAsJson(const Times& times) {
  if (times.empty()) return Json::Null();
  return Json::Object({{"median", MedianOf(times)}, {"seconds", times}});
}

}  // namespace

std::string BenchAsText(const BenchResults& results, const Arguments& arguments) {
  Table table({{"ms", Align::kLeft},
               {"cold load", Align::kLeft},
               {"first load", Align::kLeft},
               {"repeated load", Align::kLeft}});
  for (const MethodResult& result : results.methods) {
    std::vector<std::string> cells = {Cat(result.method.name)};
    for (const Times& times : result.times) cells.push_back(TimesCell(times));
    table.Add(std::move(cells));
  }

  std::string text = Cat(Counted(results.records, "record"), ", ", ReadableSize(results.bytes),
                         " in ", Counted(results.files.size(), "file"), ", on ",
                         Counted(UsableCpus(), "CPU"), "; the median and range of ",
                         Counted(arguments.runs, "run"), "\n\n", table.Render(), "\n");
  for (const std::string& note : results.notes) text += note + "\n";

  const ModeAdvice advice = AdviseMode(results);
  text += Cat("\nUse --mode ", advice.mode, advice.mode == "auto" ? ", the default.\n" : ".\n");
  for (const std::string& reason : advice.reasons) text += reason + "\n";
  return text;
}

std::string BenchAsJson(const BenchResults& results, const Arguments& arguments) {
  std::vector<Json> methods;
  for (const MethodResult& result : results.methods) {
    Json::Members members = {{"name", result.method.name},
                             {"is_limit", Json::Bool(result.method.is_limit)},
                             {"mapped_bytes", result.mapped_bytes},
                             {"direct_bytes", result.direct_bytes}};
    for (const State state : kStates)
      members.emplace_back(StateName(state), TimesAsJson(result.in(state)));
    methods.push_back(Json::Object(members));
  }

  std::vector<std::string> files(results.files.size());
  std::ranges::transform(results.files, files.begin(), StringOf);
  const ModeAdvice advice = AdviseMode(results);
  return Json::Object({{"records", results.records},
                       {"bytes", results.bytes},
                       {"files", JsonOfStrings(files)},
                       {"file_bytes", results.file_bytes},
                       {"cpus", UsableCpus()},
                       {"device", std::string_view(ToString(arguments.place))},
                       {"runs", arguments.runs},
                       {"methods", methods},
                       {"notes", JsonOfStrings(results.notes)},
                       {"mode", advice.mode},
                       {"reasons", JsonOfStrings(advice.reasons)}})
             .text() +
         "\n";
}

}  // namespace loadcombine::cli
