// Guards a read against a file that changes under it.
#pragma once

#include <initializer_list>
#include <memory>
#include <type_traits>
#include <vector>

#include "core/interruption.h"
#include "core/status.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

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

// The error is that of the first source that has changed, and names it.
absl::Status CheckAllUnchanged(const Sources& sources);

inline bool WasCancelled(const absl::Status& status) { return absl::IsCancelled(status); }
template <typename Value>
bool WasCancelled(const absl::StatusOr<Value>& result) {
  return WasCancelled(result.status());
}

// Runs `read`. If a source has changed by then, or the work was interrupted, that is the error,
// whatever `read` gave. Work that was called off does not wait for a source to answer.
template <typename Read, typename Users = std::initializer_list<ModelPart>>
std::invoke_result_t<Read> WhileUnchanged(const Users& users, Read read) {
  return WithoutExceptions([&]() -> std::invoke_result_t<Read> {
    const Sources sources = SourcesOf(users);
    auto result = WithoutExceptions(read);
    LC_RETURN_IF_ERROR(WasCancelled(result) ? CheckInterruption() : CheckAllUnchanged(sources));
    return result;
  });
}

}  // namespace loadcombine
