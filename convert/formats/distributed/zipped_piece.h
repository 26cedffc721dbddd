// A piece as PyTorch stores it: a whole torch.save file, somewhere inside a rank's file.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "convert/archive/archive_reader.h"
#include "convert/formats/distributed/pieces.h"
#include "convert/views/payloads.h"
#include "core/platform/fork_safe_mutex.h"
#include "loadcombine/core/limits.h"

namespace loadcombine {

// The elements of that tensor. Its zip is parsed when they are first needed, and must then have the
// dtype and the shape that the metadata gives. So a checkpoint opens without reading its pieces,
// and a rank never touches those that it has no use for. Errors do not name the file.
class ZippedPiece final : public DerivedSource {
 public:
  // `piece.stored` has the rank's file, in which `range` lies, and the tensor's header and size.
  ZippedPiece(const SavedPiece& piece, ByteRange range, const Limits& limits);

  // What opening the zip as a file of its own would warn of.
  absl::StatusOr<std::vector<std::string>> Warnings();

  // PyTorch can be told to write none.
  absl::StatusOr<bool> HasChecksums();
  absl::StatusOr<std::shared_ptr<const RangeChecksums>> ChecksumsOfElements();
  // Reads whatever a load has not verified.
  absl::Status VerifyChecksums();

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override;

  // Adds all of the zip but its elements.
  void AddEnds(ReadAhead& ahead) const;

 private:
  struct Parsed {
    Record tensor;
    std::function<absl::Status()> verify_checksums;
    std::vector<std::string> warnings;
  };

  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override;
  absl::StatusOr<const Parsed*> ParseOnce();

  SavedPiece expected_;
  ByteRange range_;
  Limits limits_;
  ForkSafeMutex mutex_{&parsed_};
  std::unique_ptr<const Parsed> parsed_;
};

}  // namespace loadcombine
