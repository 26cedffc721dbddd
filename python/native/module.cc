#include <nanobind/stl/string_view.h>

#include "core/status.h"
#include "loadcombine/core/version.h"
#include "python/native/bindings.h"

namespace loadcombine::python {

void Raise(const absl::Status& status) {
  const nb::object error =
      nb::module_::import_("loadcombine._errors")
          .attr("from_status")(absl::StatusCodeToString(status.code()).c_str(),
                               ToStr(Cat(status.message())), NameOf(ErrorKindOf(status)));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace loadcombine::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_native, module) {
  module.attr("VERSION") = loadcombine::kVersion;
  // Tensors may outlive the interpreter's last collection, inside another framework.
  nanobind::set_leak_warnings(false);
  loadcombine::python::BindValues(module);
  const auto model = loadcombine::python::BindOpening(module);
  loadcombine::python::BindLoading(module, model);
  loadcombine::python::BindFilling(module, model);
  loadcombine::python::BindFiles(module);
  loadcombine::python::BindStreaming(module);
  loadcombine::python::BindConverting(module);
  loadcombine::python::BindComparing(module);
  loadcombine::python::BindCommand(module);
  loadcombine::python::BindRemote(module);
  loadcombine::python::BindSafetensors(module);
  loadcombine::python::BindNested(module);
  loadcombine::python::BindVerifying(module);
  loadcombine::python::BindSaving(module);
  loadcombine::python::BindTagging(module);
  loadcombine::python::BindTokenizing(module);
}
