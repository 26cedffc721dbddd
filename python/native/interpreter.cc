// The interpreter's signals, and its end.
#include "python/native/bindings.h"

namespace loadcombine::python {

// Python clears this flag as it sets that of Py_IsFinalizing, which 3.12's stable ABI lacks.
bool IsFinalizing() { return Py_IsInitialized() == 0; }

bool SignalCheck::operator()() const {
  if (is_main_thread_ == false || IsFinalizing()) return false;
  return !CallPython([&] {
    RunSignalHandlers();
    if (is_main_thread_) return;
    const nb::object main = nb::module_::import_("threading").attr("main_thread")();
    is_main_thread_ = nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
  });
}

}  // namespace loadcombine::python
