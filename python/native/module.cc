#include <nanobind/stl/string_view.h>

#include "loadcombine/core/version.h"
#include "python/native/bindings.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_native, module) {
  module.attr("VERSION") = loadcombine::kVersion;
  // Tensors may rightly outlive the interpreter's last collection, inside another framework.
  nanobind::set_leak_warnings(false);
  loadcombine::python::BindValues(module);
  loadcombine::python::BindDevices(module);
  const auto model = loadcombine::python::BindOpening(module);
  loadcombine::python::BindLoading(module, model);
  loadcombine::python::BindConverting(module, model);
  loadcombine::python::BindSaving(module);
  loadcombine::python::BindTagging(module);
  loadcombine::python::BindTokenizing(module);
}
