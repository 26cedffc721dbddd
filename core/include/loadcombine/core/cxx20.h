// Stops a compiler that is set to an older standard. Every header that needs C++20 includes this.
#pragma once

#if __cplusplus <= 201703L
#error "loadcombine needs C++20: compile with -std=c++20, or use the C interface, loadcombine_c.h"
// A compiler goes on after #error, to hundreds of others. It stops at a missing file.
#include <loadcombine needs C++20>
#endif
