#include "cli/completion.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace loadcombine::cli {
namespace {

constexpr const char* kBashScript = R"sh(_loadcombine() {
  mapfile -t COMPREPLY < <(command loadcombine __complete "${COMP_WORDS[@]:1:COMP_CWORD}")
}
complete -o default -F _loadcombine loadcombine
)sh";

constexpr const char* kZshScript = R"sh(_loadcombine() {
  local -a offers=(${(f)"$(command loadcombine __complete "${(@)words[2,CURRENT]}")"})
  if ((${#offers})); then compadd -a offers; else _files; fi
}
compdef _loadcombine loadcombine
)sh";

constexpr const char* kFishScript = R"sh(function __loadcombine_offers
    set -l typed (commandline -opc)
    set -l last (commandline -ct)
    command loadcombine __complete $typed[2..] "$last" | string match -e ''
end
complete -c loadcombine -n '__loadcombine_offers >/dev/null' -f -a '(__loadcombine_offers)'
)sh";

// The literal words in a type name such as "cpu|cuda:N". Capitals stand for what the user chooses.
std::vector<std::string> ChoicesOf(const CLI::Option& option) {
  std::vector<std::string> choices;
  for (const absl::string_view form : absl::StrSplit(option.get_type_name(), '|')) {
    const std::string word(form.substr(0, form.find(':')));
    if (!word.empty() && word == absl::AsciiStrToLower(word)) choices.push_back(word);
  }
  return choices;
}

std::vector<std::string> Candidates(const CLI::App& app, std::span<const std::string> words) {
  const CLI::App* command = &app;
  std::vector<std::string> candidates;
  for (const CLI::App* each : app.get_subcommands({})) {
    if (words.size() == 1) candidates.push_back(each->get_name());
    if (words.size() > 1 && words[0] == each->get_name()) command = each;
  }
  const std::string previous = words.size() > 1 ? words[words.size() - 2] : "";
  for (const CLI::Option* option : command->get_options()) {
    const bool takes_value = option->get_items_expected_min() > 0;
    if (previous.starts_with("--") && option->check_name(previous) && takes_value)
      return ChoicesOf(*option);
    if (words.back().starts_with('-')) {
      for (const std::string& name : option->get_lnames()) candidates.push_back("--" + name);
    } else if (option->get_positional()) {
      std::ranges::move(ChoicesOf(*option), std::back_inserter(candidates));
    }
  }
  return candidates;
}

}  // namespace

std::string Completions(const CLI::App& app, std::span<const std::string> words) {
  if (words.empty()) return "";
  std::string lines;
  for (const std::string& candidate : Candidates(app, words)) {
    if (candidate.starts_with(words.back())) lines += candidate + "\n";
  }
  return lines;
}

absl::StatusOr<Outcome> RunCompletion(const Arguments& arguments) {
  if (arguments.shell == "bash") return Outcome{kBashScript};
  return Outcome{arguments.shell == "zsh" ? kZshScript : kFishScript};
}

}  // namespace loadcombine::cli
