// URLs among the command's arguments.
#pragma once

#include <absl/status/status.h>

#include "cli/commands.h"
#include "cli/run.h"

namespace loadcombine::cli {

// Gives each model or program that is a URL its tree, and replaces the URL by its path there. If
// there is one and `open_url` is empty, this returns only to say why it could not hand over.
absl::Status OpenUrls(Arguments& arguments, const UrlOpener& open_url);

}  // namespace loadcombine::cli
