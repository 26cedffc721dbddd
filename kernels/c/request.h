// From a loadcombine_request to a model and options.
#pragma once

#include <string>

#include "loadcombine/core/device_registry.h"
#include "loadcombine/loadcombine_c.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine::c_api {

// A checked copy, in this library's layout. The functions below take only such a copy.
absl::StatusOr<loadcombine_request> ReadRequest(const loadcombine_request* given);

// The combined file that must hold just the request's specs, even if there are none.
absl::StatusOr<Model> OpenWithSpecs(const loadcombine_request& request);

// That if there are specs, and otherwise any model. It is renamed, and its warnings are passed on.
absl::StatusOr<Model> OpenRequested(const loadcombine_request& request);

// All but `dtype_for`. They borrow `device`, and nothing of the request.
absl::StatusOr<LoadOptions> LoadOptionsOf(const loadcombine_request& request,
                                          const Device& device = {});

absl::StatusOr<DataType> DataTypeOf(std::int32_t code);

void Warn(const loadcombine_request& request, const std::string& message);

// Does nothing for a count of 0. Never throws, since the values may be written already.
void WarnOfOverflows(const loadcombine_request& request, std::uint64_t count);

}  // namespace loadcombine::c_api
