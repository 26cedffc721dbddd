// What saves and conversions share.
#pragma once

#include "core/status.h"
#include "loadcombine/serialize/save.h"
#include "python/native/bindings.h"

namespace loadcombine::python {

// A ProgressReporter that never skips a write's last report, which is the last chance for Ctrl-C to
// keep the old file.
inline std::function<bool(const Progress&)> WriteReporter(nb::handle callback) {
  return [callback, throttled = ProgressReporter(callback)](const Progress& progress) mutable {
    if (progress.done != progress.total) return throttled(progress);
    return CallPython([&] {
      if (!callback.is_none()) callback(progress.done, progress.total);
      RunSignalHandlers();
    });
  };
}

// A WarningHandler. The warning is attributed to the caller of the package's function.
inline absl::Status WarnCaller(const std::string& message) {
  const bool goes_on = CallPython([&] {
    const nb::object category = nb::module_::import_("loadcombine._errors").attr("LoadWarning");
    nb::module_::import_("warnings").attr("warn")(ToStr(message), category, 2);
  });
  return goes_on ? absl::OkStatus() : absl::CancelledError("a warning was raised as an exception");
}

}  // namespace loadcombine::python
