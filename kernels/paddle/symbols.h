// Reaching the parts of Paddle that its wheel exports but ships no header for.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace loadcombine::plugin {

// The steps that restore Paddle, to be run in reverse order.
using Undo = std::vector<std::function<void()>>;

// Throws std::runtime_error, naming the symbol, if Paddle lacks it. A member function is called as
// a plain one that takes `this` first, as the Itanium ABI passes it.
void* RequireSymbol(const char* mangled);
template <typename Pointer>
void Bind(Pointer& pointer, const char* mangled) {
  pointer = reinterpret_cast<Pointer>(RequireSymbol(mangled));
}

// Sends every library's calls of a function to `replacement`, by rewriting their slots in the
// global offset table (GOT). Throws if no call goes through a slot.
void Redirect(const char* mangled, void* replacement, Undo& undo);

}  // namespace loadcombine::plugin
