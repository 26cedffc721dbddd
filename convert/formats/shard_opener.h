// Opens a model's shards within a bound on descriptors.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

// Direct reads need a shard's file to stay open. So a model of up to 256 shards keeps them open, as
// long as all such files in the process take at most a quarter of its limit. Any other model opens
// a shard anew for each read.
class ShardOpener {
 public:
  using HeaderReader = std::function<void(const std::shared_ptr<ByteSource>&)>;

  // Borrows `tree`.
  ShardOpener(const FileTree& tree, std::size_t shards);

  // Lets a slow tree open the shards side by side: see UpcomingFiles.
  void WillOpen(const std::filesystem::path& folder, std::vector<std::string> names,
                HeaderReader read_headers = nullptr) const;

  absl::StatusOr<std::shared_ptr<ByteSource>> Open(const std::filesystem::path& path) const;

 private:
  class Reservation;

  const FileTree& tree_;
  std::shared_ptr<const Reservation> reservation_;  // Null if the shards are not kept open.
};

// Parses a shard as whichever format it is, and discards the result.
ShardOpener::HeaderReader HeaderReaderFor(const OpenOptions& options);

}  // namespace loadcombine
