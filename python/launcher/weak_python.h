// Comes before Python.h in every source of _native, and makes all of Python's symbols weak. The
// launcher can then load the module into a process that has no Python.
#pragma once

#define PyAPI_FUNC(type) __attribute__((weak, visibility("default"))) type
#define PyAPI_DATA(type) extern __attribute__((weak, visibility("default"))) type
