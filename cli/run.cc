#include "cli/run.h"

#include <cerrno>
#include <iostream>

#include "cli/bench/trial.h"
#include "cli/completion.h"
#include "cli/options.h"
#include "cli/urls.h"
#include "core/platform/console.h"
#include "core/status.h"

namespace loadcombine::cli {
namespace {

enum ExitStatus { kSuccess = 0, kBadInput = 1, kWrongUsage = 2 };

ExitStatus Finish(const absl::StatusOr<Outcome>& outcome) {
  absl::Status status = outcome.status();
  if (status.ok() && !(std::cout << outcome->text << std::flush)) {
    status = SystemError(errno, "cannot write the result");
  }
  if (!status.ok()) std::cerr << "loadcombine: " << status.message() << '\n';
  return status.ok() && !outcome->found_differences ? kSuccess : kBadInput;
}

}  // namespace

int RunCommand(const std::vector<std::string>& launcher, const std::vector<std::string>& words,
               const UrlOpener& open_url) {
  PrepareStandardStreams();
  Arguments arguments;
  arguments.launcher = launcher;
  arguments.words = words;
  if (words.size() > 3 && words[0] == kTrialWord) {
    arguments.trial = {words[1], words[2]};
    arguments.words.erase(arguments.words.begin(), arguments.words.begin() + 3);
  }

  CLI::App app(
      "Loads, checks and converts PaddlePaddle's combined parameter files and other checkpoints.",
      "loadcombine");
  app.allow_windows_style_options(false);  // Or on Windows the path /models would be an option.
  DescribeOptions(app, arguments);
  if (!words.empty() && words[0] == kCompleteWord)
    return Finish(Outcome{Completions(app, std::span(words).subspan(1))});

  try {
    ParseLiterally(app, arguments.words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongUsage;
  } catch (const StatusError& error) {
    return Finish(error.status());
  }
  if (arguments.run == nullptr) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  return Finish(WithoutExceptions([&]() -> absl::StatusOr<Outcome> {
    LC_RETURN_IF_ERROR(OpenUrls(arguments, open_url));
    return arguments.run(arguments);
  }));
}

}  // namespace loadcombine::cli
