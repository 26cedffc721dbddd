// The readers of the checkpoint formats. They make an index, and read no tensor's bytes.
#pragma once

#include "loadcombine/serialize/model.h"
#include "serialize/model/index.h"

namespace loadcombine {

// In a .pdparams file, the map from layer names to variable names.
inline constexpr std::string_view kVariableTableKey = "StructuredToParameterName@@";

struct Checkpoint {
  RecordList index;
  std::vector<std::string> warnings;
  std::vector<ModelPart> files;
};

using CheckpointFile = std::shared_ptr<ByteSource>;

// Chooses the reader by the file's first bytes. Nothing for a file of no such format. Errors and
// warnings name the file.
absl::StatusOr<std::optional<Checkpoint>> ReadCheckpointFile(CheckpointFile file,
                                                             std::string_view head,
                                                             const OpenOptions& options);

// These want a file that can seek, and do not name it.
absl::StatusOr<Checkpoint> ReadSafetensors(const CheckpointFile& file, const OpenOptions& options);
absl::StatusOr<Checkpoint> ReadPdparams(const CheckpointFile& file, const OpenOptions& options);
absl::StatusOr<Checkpoint> ReadLegacyTorch(const CheckpointFile& file, const OpenOptions& options);
// Nothing for a zip archive of something else.
absl::StatusOr<std::optional<Checkpoint>> ReadTorchZip(const CheckpointFile& file,
                                                       const OpenOptions& options);

// The error for a file that goes on after its last tensor.
absl::Status CheckEndsAt(const ByteSource& file, std::uint64_t offset);

}  // namespace loadcombine
