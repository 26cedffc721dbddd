#include "kernels/c/errors.h"

#include <new>
#include <string>

namespace loadcombine::c_api {
namespace {

static_assert(LOADCOMBINE_ERROR_OTHER == static_cast<int>(ErrorKind::kOther) &&
              LOADCOMBINE_ERROR_MISSING == static_cast<int>(ErrorKind::kMissing) &&
              LOADCOMBINE_ERROR_TRUNCATED == static_cast<int>(ErrorKind::kTruncated) &&
              LOADCOMBINE_ERROR_DAMAGED == static_cast<int>(ErrorKind::kDamaged) &&
              LOADCOMBINE_ERROR_CHANGED == static_cast<int>(ErrorKind::kChanged) &&
              LOADCOMBINE_ERROR_MISMATCHED == static_cast<int>(ErrorKind::kMismatched) &&
              LOADCOMBINE_ERROR_UNSUPPORTED == static_cast<int>(ErrorKind::kUnsupported) &&
              LOADCOMBINE_ERROR_OVER_LIMIT == static_cast<int>(ErrorKind::kOverLimit));

struct OwnedError : loadcombine_error {
  std::string text;
};

// Returned when there is no memory for another error.
loadcombine_error out_of_memory = {LOADCOMBINE_RESOURCE_EXHAUSTED, "out of memory",
                                   LOADCOMBINE_ERROR_OTHER};

}  // namespace

loadcombine_error* ErrorOf(const absl::Status& status) {
  if (status.ok()) return nullptr;
  try {
    const auto kind = static_cast<int>(ErrorKindOf(status));
    auto* error = new OwnedError{{status.raw_code(), nullptr, kind}, Cat(status.message())};
    error->message = error->text.c_str();
    return error;
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

extern "C" const char* loadcombine_error_kind_name(int32_t kind) {
  if (kind < 0 || kind > LOADCOMBINE_ERROR_OVER_LIMIT) kind = LOADCOMBINE_ERROR_OTHER;
  return NameOf(static_cast<ErrorKind>(kind)).data();  // A view of a literal.
}

extern "C" void loadcombine_error_free(loadcombine_error* error) {
  if (error != &out_of_memory) delete static_cast<OwnedError*>(error);
}

}  // namespace loadcombine::c_api
