// The whole command as one call, which the native program and `python -m loadcombine` share.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "loadcombine/serialize/file_tree.h"

namespace loadcombine::cli {

struct OpenedUrl {
  std::shared_ptr<const FileTree> files;
  std::string path;  // The URL's name in `files` and in messages, which has no secrets.
};

using UrlOpener = std::function<absl::StatusOr<OpenedUrl>(const std::string& url)>;

// Runs the command on the standard streams, and returns its exit status. `launcher` is the words
// that start this program, and `words` is its arguments. With no `open_url`, a command line that
// has a URL to read is handed over to loadcombine-python, which replaces this process.
int RunCommand(const std::vector<std::string>& launcher, const std::vector<std::string>& words,
               const UrlOpener& open_url = nullptr);

}  // namespace loadcombine::cli
