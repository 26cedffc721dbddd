#include "kernels/paddle/widening.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace loadcombine::plugin {
namespace {

bool IsHalved(const loadcombine_value& stored, const Expectation& declared) {
  constexpr std::size_t kHalfBytes = 2;
  // A variable with no shape is a scalar, or was not declared and has only a default dtype.
  const bool is_declared = declared.shape || stored.bytes <= kHalfBytes;
  return is_declared &&
         (stored.dtype == LOADCOMBINE_FLOAT16 || stored.dtype == LOADCOMBINE_BFLOAT16) &&
         (declared.dtype == LOADCOMBINE_FLOAT32 || declared.dtype == LOADCOMBINE_FLOAT64);
}

void WarnOnceOfPlainFile() {
  static std::atomic<bool> has_warned;
  if (has_warned.exchange(true)) return;
  std::fputs(
      "loadcombine: warning: a plain file has 16-bit floats where its program declares wider ones, "
      "and they are loaded as stored; set LOADCOMBINE_PADDLE_WIDEN to 1 to cast them, or to 0 to "
      "keep them with no warning\n",
      stderr);
}

}  // namespace

Widening::Widening(const std::vector<Expectation>& expected) : expected_(expected) {
  const char* setting = std::getenv("LOADCOMBINE_PADDLE_WIDEN");
  if (setting != nullptr && std::strcmp(setting, "0") == 0) files_ = Files::kNone;
  if (setting != nullptr && std::strcmp(setting, "1") == 0) files_ = Files::kAll;
}

std::int32_t Widening::DtypeOf(std::size_t index, const loadcombine_value& stored) const {
  if (files_ == Files::kNone || index >= expected_.size() || !IsHalved(stored, expected_[index]))
    return stored.dtype;
  if (files_ == Files::kAll || stored.is_indexed != 0) return expected_[index].dtype;
  WarnOnceOfPlainFile();
  return stored.dtype;
}

void Widening::ApplyTo(loadcombine_request& request) {
  request.user = this;
  request.dtype_for = [](void* self, std::size_t index, const loadcombine_value* stored) {
    return static_cast<const Widening*>(self)->DtypeOf(index, *stored);
  };
}

}  // namespace loadcombine::plugin
