// The files beside an ONNX model that hold its tensors. These calls throw StatusError.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "convert/formats/format.h"
#include "convert/formats/shard_opener.h"

namespace loadcombine {

// The path in a tensor's external_data, in normal form. It must stay in the model's folder.
std::string ExternalLocationOf(const Metadata& entries);

class ExternalData {
 public:
  // Borrows `directory` and `limits`. `locations` are the files that the tensors name.
  ExternalData(const ByteSource& model, const Directory& directory,
               const std::set<std::string>& locations, const Limits& limits);

  // Sets the source and the offset of a record that has its size.
  void Place(const Metadata& entries, Record& record);

  // Adds the files, and what they hold besides the tensors.
  void AddTo(Checkpoint& checkpoint);

 private:
  struct File {
    std::shared_ptr<ByteSource> source;
    std::vector<ByteRange> used;
    bool has_checksum = false;
  };

  std::shared_ptr<ByteSource> Open(const std::string& location) const;

  const Directory& directory_;
  const Limits& limits_;
  ShardOpener opener_;
  // Where links may lead. None unless the tree is local.
  std::vector<std::filesystem::path> roots_;
  std::map<std::string, File> files_;
};

}  // namespace loadcombine
