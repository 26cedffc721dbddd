// The native loadcombine program.
#include "cli/run.h"

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws if its options are declared wrongly.
int main(int argc, char** argv) {
  if (argc == 0) return loadcombine::cli::RunCommand({"loadcombine"}, {});
  return loadcombine::cli::RunCommand({argv[0]}, {argv + 1, argv + argc});
}
