// A reference to any device context, so that the pipeline is compiled once for all of them.
#pragma once

#include <type_traits>

#include "loadcombine/core/cpu_context.h"
#include "loadcombine/core/device_context.h"

namespace loadcombine {

// Does not own the context, which must outlive every use. A Device is a DeviceContext itself.
class Device {
 public:
  // The host.
  Device() : Device(kHost) {}

  // NOLINTBEGIN(google-explicit-constructor): a view, like std::span.
  template <typename Context>
  requires(!std::is_same_v<Context, Device> && DeviceContext<Context>)
      Device(const Context& context)

      : context_(&context), calls_(&kCalls<Context>) {}
  // NOLINTEND(google-explicit-constructor)

  Place GetPlace() const { return calls_->get_place(context_); }
  absl::StatusOr<Buffer> Allocate(std::size_t bytes) const {
    return calls_->allocate(context_, bytes);
  }
  // Heap memory, unless the context has staging memory of its own.
  absl::StatusOr<Buffer> AllocateStaging(std::size_t bytes) const {
    return calls_->allocate_staging(context_, bytes);
  }
  absl::Status CopyToDevice(void* to, const void* from, std::size_t bytes) const {
    return calls_->copy_to_device(context_, to, from, bytes);
  }
  absl::Status CopyToHost(void* to, const void* from, std::size_t bytes) const {
    return calls_->copy_to_host(context_, to, from, bytes);
  }
  absl::Status Wait() const { return calls_->wait(context_); }

  bool is_cpu_context() const { return calls_->is_cpu_context; }

 private:
  struct Calls {
    bool is_cpu_context;
    Place (*get_place)(const void*);
    absl::StatusOr<Buffer> (*allocate)(const void*, std::size_t);
    absl::StatusOr<Buffer> (*allocate_staging)(const void*, std::size_t);
    absl::Status (*copy_to_device)(const void*, void*, const void*, std::size_t);
    absl::Status (*copy_to_host)(const void*, void*, const void*, std::size_t);
    absl::Status (*wait)(const void*);
  };

  template <typename Context>
  static const Context& As(const void* context) {
    return *static_cast<const Context*>(context);
  }

  template <typename Context>
  static constexpr Calls kCalls = {
      std::is_same_v<Context, CPUContext>,
      [](const void* self) -> Place { return As<Context>(self).GetPlace(); },
      [](const void* self, std::size_t bytes) { return As<Context>(self).Allocate(bytes); },
      []([[maybe_unused]] const void* self, std::size_t bytes) {
        if constexpr (HasStagingMemory<Context>) {
          return As<Context>(self).AllocateStaging(bytes);
        } else {
          return CPUContext::Allocate(bytes);
        }
      },
      [](const void* self, void* to, const void* from, std::size_t bytes) {
        return As<Context>(self).CopyToDevice(to, from, bytes);
      },
      [](const void* self, void* to, const void* from, std::size_t bytes) {
        return As<Context>(self).CopyToHost(to, from, bytes);
      },
      [](const void* self) { return As<Context>(self).Wait(); },
  };

  static constexpr CPUContext kHost{};

  const void* context_;
  const Calls* calls_;
};

}  // namespace loadcombine
