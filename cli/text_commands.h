// The subcommands that read text. They print as they go.
#pragma once

#include "cli/commands.h"

namespace loadcombine::cli {

absl::StatusOr<Outcome> RunTokenize(const Arguments& arguments);
absl::StatusOr<Outcome> RunCondition(const Arguments& arguments);
absl::StatusOr<Outcome> RunTag(const Arguments& arguments);

}  // namespace loadcombine::cli
