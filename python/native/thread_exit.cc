// Keeps Python's exit from unwinding a daemon thread. On Windows it ends one without unwinding.
#include <unwind.h>

#include <chrono>
#include <thread>

#include "python/native/bindings.h"

// Up to Python 3.13, a daemon thread that asks for the GIL during shutdown is ended by
// pthread_exit. That unwinds its stack, which runs our destructors without the GIL and aborts at
// the first noexcept. It can happen under any call that runs Python code, nanobind's own included.
//
// The unwinder calls the C++ personality routine before it touches a frame, and the linker sends
// this module's frames here. The thread then sleeps until the process ends, as in Python 3.14.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                                _Unwind_Exception*, _Unwind_Context*);

[[gnu::used]] _Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                              _Unwind_Exception_Class kind,
                                                              _Unwind_Exception* exception,
                                                              _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0 && loadcombine::python::IsFinalizing()) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
