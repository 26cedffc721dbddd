// The native loadcombine program.
#include "cli/run.h"
#include "core/platform/console.h"

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws if its options are declared wrongly.
int main(int argc, char** argv) {
  return loadcombine::cli::RunCommand(loadcombine::CommandLineOf(argc, argv));
}
