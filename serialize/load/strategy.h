// Chooses how to read, from the mount, the page cache, the size and the CPUs.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "loadcombine/serialize/load.h"
#include "serialize/io/direct_reader.h"

namespace loadcombine {

struct Strategy {
  ReadMethod method = ReadMethod::kBuffered;
  std::string_view reason;
  DirectFiles direct_files;  // Empty for buffered reads.
  std::size_t max_threads = 1;
  // The chunk sizes that suit reads straight into host memory. See Layout.
  std::size_t chunk_bytes = 0;
  std::optional<std::size_t> small_chunk_bytes;
};

// `tensors` are those that will be copied, and `vocabs` counts the vocabularies beside them.
Strategy ChooseStrategy(std::span<const Record* const> tensors, std::size_t vocabs,
                        const LoadOptions& options);

}  // namespace loadcombine
