// All that the C interface takes from convert/. The build chooses formats.cc, or without that
// folder formats_absent.cc, which has only combined files.
#pragma once

#include <string>

#include "loadcombine/serialize/save.h"

namespace loadcombine::c_api {

absl::StatusOr<Model> OpenInKnownFormat(const std::filesystem::path& path);
absl::StatusOr<Model> OpenInKnownFormat(const std::shared_ptr<ByteSource>& source);

// `table` is as in RenameOptions.
absl::StatusOr<Model> RenamedBy(const std::string& table, const Model& model);

absl::Status SaveBySuffix(std::span<const ValueRef> values, const std::filesystem::path& path,
                          const SaveOptions& options);

}  // namespace loadcombine::c_api
