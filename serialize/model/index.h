// The pipeline's first step: from sources to a checked list of records.
#pragma once

#include <absl/functional/function_ref.h>

#include "core/status.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

// BuildIndex, with a call for each record at the one moment when a stream can give its payload.
absl::StatusOr<std::vector<Record>> WalkRecords(
    const Model& model, absl::FunctionRef<absl::Status(const Record&)> at_payload);

// Whether BuildIndex would succeed on a model of one part. An error only if there is no telling.
absl::StatusOr<bool> Parses(const Model& model);

bool CanSeek(const Model& model);

// Holds a file to the checksums of its own format, if it has any that reading records passes over.
absl::Status CheckOwnSums(const Model& model);

using Sources = std::vector<std::shared_ptr<ByteSource>>;

// Of a model's parts, or of records.
template <typename Users>
Sources SourcesOf(const Users& users) {
  Sources sources;
  for (const auto& user : users) {
    if (user.source && (sources.empty() || sources.back() != user.source))
      sources.push_back(user.source);
  }
  return sources;
}

// Runs `read`. A source that has changed by then explains any error, and spoils a success.
template <typename Read, typename Users = std::initializer_list<ModelPart>>
std::invoke_result_t<Read> WhileUnchanged(const Users& users, Read read) {
  return WithoutExceptions([&]() -> std::invoke_result_t<Read> {
    const Sources sources = SourcesOf(users);
    auto result = WithoutExceptions(read);
    for (const auto& source : sources)
      LC_RETURN_IF_ERROR(Within(source->name(), source->CheckUnchanged()));
    return result;
  });
}

}  // namespace loadcombine
