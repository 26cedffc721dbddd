// Reaching the parts of Paddle that its wheel exports but ships no header for.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace loadcombine::plugin {

// What it takes to put Paddle back as it was, to be run in reverse.
using Undo = std::vector<std::function<void()>>;

// std::string, as it is first spelt in a mangled name.
#define LC_MANGLED_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

// Throws std::runtime_error, naming the symbol, if Paddle lacks it. A member function is called as
// a plain one that takes `this` first, which is what the ABI makes of it.
void* RequireSymbol(const char* mangled);
template <typename Pointer>
void Bind(Pointer& pointer, const char* mangled) {
  pointer = reinterpret_cast<Pointer>(RequireSymbol(mangled));
}

// Sends every library's calls of a function to `replacement`, by rewriting the slots that the
// dynamic linker filled. Throws if no call goes through a slot.
void Redirect(const char* mangled, void* replacement, Undo& undo);

}  // namespace loadcombine::plugin
