#include "core/status.h"
#include "python/native/bindings.h"

namespace loadcombine::python {

void Raise(const absl::Status& status) {
  const nb::object error =
      nb::module_::import_("loadcombine._errors")
          .attr("from_status")(absl::StatusCodeToString(status.code()).c_str(),
                               ToStr(Cat(status.message())), IsMissing(status));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace loadcombine::python
