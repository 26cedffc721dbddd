// From a status or an exception to a loadcombine_error.
#pragma once

#include <utility>

#include "core/status.h"
#include "loadcombine/loadcombine_c.h"

namespace loadcombine::c_api {

// Null for a status that is OK.
loadcombine_error* ErrorOf(const absl::Status& status);

// Every exported function that can fail runs under this.
template <typename Work>
loadcombine_error* Guarded(Work&& work) {
  return ErrorOf(WithoutExceptions(std::forward<Work>(work)));
}

}  // namespace loadcombine::c_api
