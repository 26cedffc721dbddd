// Throws a failure of each ErrorKind. All have the code InvalidArgument, which the public headers
// promise for tokenizers and taggers. A caller's own mistake has no kind, and uses ThrowInvalid.
#pragma once

#include "core/status.h"

namespace loadcombine {

[[noreturn]] void ThrowMalformed(const auto&... parts) { Throw(Malformed(parts...)); }
[[noreturn]] void ThrowMismatched(const auto&... parts) { Throw(Mismatched(parts...)); }
[[noreturn]] void ThrowOverLimit(const auto&... parts) { Throw(OverLimit(parts...)); }
[[noreturn]] void ThrowUnsupported(const auto&... parts) {
  Throw(WithErrorKind(ErrorKind::kUnsupported, InvalidArgument(parts...)));
}

}  // namespace loadcombine
