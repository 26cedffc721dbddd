// Values that are made on first use. It needs only the standard library.
#pragma once

#include <atomic>
#include <memory>
#include <type_traits>

namespace loadcombine {

// The result of the lambda `make`, which is kept for the rest of the process and never destroyed.
//
// A function's static has a hidden lock, which stays locked in a child that is forked while another
// thread initialises it. This has none: threads that race each call `make`, and one result is kept.
template <typename Make, typename Value = std::invoke_result_t<Make>>
Value& Once(Make make) {
  static constinit std::atomic<Value*> kept = nullptr;
  Value* value = kept.load(std::memory_order_acquire);
  if (value != nullptr) return *value;

  std::unique_ptr<Value> made(new Value(make()));
  return kept.compare_exchange_strong(value, made.get()) ? *made.release() : *value;
}

}  // namespace loadcombine
