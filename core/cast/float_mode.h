// Shields arithmetic from the thread's floating-point mode. It needs only the standard library.
#pragma once

#include <cfenv>
#include <cstdint>

namespace loadcombine {

// While it lives, the thread rounds to nearest even, keeps subnormal numbers and traps on nothing.
// Frameworks change that mode, as torch.set_flush_denormal does, and new threads inherit it.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__) || defined(__aarch64__)
  // Writing the control register stalls the CPU, so that is done only where the mode differs.
  DefaultFloatMode() : saved_(Read()) {
    if (differs()) Write(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) Write(saved_);
  }

 private:
#if defined(__x86_64__)
  using Register = std::uint32_t;  // MXCSR.
  static constexpr Register kDefault = 0x1f80;
  static constexpr Register kStatusFlags = 0x3f;

  static Register Read() {
    Register value = 0;
    asm volatile("stmxcsr %0" : "=m"(value));
    return value;
  }
  static void Write(Register value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#else
  using Register = std::uint64_t;  // FPCR.
  static constexpr Register kDefault = 0;
  static constexpr Register kStatusFlags = 0;

  static Register Read() {
    Register value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void Write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#endif

  bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  Register saved_;
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace loadcombine
