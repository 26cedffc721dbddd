// Where a timed save goes. Builds as C++17 too.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

namespace loadcombine::bench {

// A name in TMPDIR. Its file is removed in the end, so that every save makes a new one.
struct ScratchFile {
  ScratchFile() = default;
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path.c_str()); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("saved-" + std::to_string(getpid()));
};

}  // namespace loadcombine::bench
