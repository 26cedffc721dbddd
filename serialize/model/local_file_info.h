// What the system knows of the file behind a source.
#pragma once

#include <filesystem>
#include <optional>

#include "core/platform/file_descriptor.h"
#include "loadcombine/serialize/byte_source.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {

// Of a local source's file, or of the archive that it lies in.
inline std::optional<FileInfo> LocalFileInfoOf(const ByteSource& source) {
  if (source.is_remote()) return std::nullopt;
  absl::StatusOr<FileInfo> info = absl::NotFoundError("");
  if (const std::optional<FileRegion> region = source.file_region()) {
    if (const auto file = FileDescriptor::Duplicate(region->descriptor); file.ok())
      info = file->Info("");
  }
  for (std::filesystem::path path = PathInNameOf(source); !info.ok() && path.has_relative_path();
       path = path.parent_path()) {
    info = InfoOfPath(path, "");
  }
  return info.ok() && info->kind == PathKind::kFile ? std::optional(*info) : std::nullopt;
}

}  // namespace loadcombine
