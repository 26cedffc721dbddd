// The native loadcombine program.
#include "cli/run.h"
#include "core/platform/console.h"

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws if its options are declared wrongly.
int main(int argc, char** argv) {
  const std::vector<std::string> words = loadcombine::CommandLineOf(argc, argv);
  if (words.empty()) return loadcombine::cli::RunCommand({"loadcombine"}, {});
  return loadcombine::cli::RunCommand({words[0]}, {words.begin() + 1, words.end()});
}
