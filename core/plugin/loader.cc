// From a shared library to a registered backend.
#include <cstddef>

#include "core/device_backends.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/plugin/callback_context.h"
#include "core/plugin/messages.h"
#include "core/sized_struct.h"
#include "loadcombine/core/device_plugin.h"

namespace loadcombine {
namespace {

constexpr const char* kPluginEntry = "loadcombine_device_plugin";
constexpr std::size_t kFirstBackendBytes =
    offsetof(loadcombine_device_backend, open) + sizeof(loadcombine_device_backend::open);

struct PluginFactory {
  absl::StatusOr<OwnedDevice> operator()(int index, const DeviceOptions& options) const {
    if (options.allocator)
      return InvalidArgument("the plug-in backend ", backend.name, " takes no allocator");
    const Place place{backend.name, index};
    const loadcombine_device_callbacks* callbacks = nullptr;
    LC_RETURN_IF_ERROR(RunCallback(place, "open", backend.open, index,
                                   options.stream.value_or(nullptr), &callbacks));
    LC_ASSIGN_OR_RETURN(OwnedDevice device,
                        MakeCallbackContext(callbacks, options.one_allocation_per_tensor));

    // Otherwise a plug-in that ignores the index would silently load onto the wrong device.
    const Place opened = device.device().GetPlace();
    if (opened == place || opened.is_cpu()) return device;
    return InvalidArgument("the plug-in was asked for ", ToString(place), " and opened ",
                           ToString(opened));
  }

  void* library;
  loadcombine_device_backend backend;
};

absl::StatusOr<PluginFactory> OpenPlugin(const std::filesystem::path& path) {
  // Given a bare name, the system's loader would search for it.
  LC_ASSIGN_OR_RETURN(const std::filesystem::path file, CanonicalPath(path, "cannot open it"));
  LC_ASSIGN_OR_RETURN(void* const library, OpenSharedLibrary(StringOf(file).c_str()));

  auto* const entry = reinterpret_cast<decltype(&loadcombine_device_plugin)>(
      FindLibrarySymbol(library, kPluginEntry));
  if (entry == nullptr) return InvalidArgument("the library does not export ", kPluginEntry);
  LC_ASSIGN_OR_RETURN(
      const loadcombine_device_backend backend,
      CopySizedStruct(entry(), kFirstBackendBytes, "backend", "loadcombine_device_backend"));
  if (backend.name == nullptr || backend.open == nullptr)
    return InvalidArgument("the backend lacks its name or its open callback");
  return PluginFactory{library, backend};
}

absl::StatusOr<std::string> RegisterPlugin(const std::filesystem::path& path) {
  LC_ASSIGN_OR_RETURN(const PluginFactory factory, OpenPlugin(path));
  std::string name = factory.backend.name;
  const absl::Status status = RegisterDeviceBackend(name, factory);
  if (status.ok()) return name;

  // The system's loader gives one handle for each file, by whatever path.
  const DeviceFactory* holder = FindRegisteredBackend(name);
  const auto* earlier = holder != nullptr ? holder->target<PluginFactory>() : nullptr;
  if (earlier != nullptr && earlier->library == factory.library) return name;
  return status;
}

}  // namespace

absl::StatusOr<std::string> LoadDevicePlugin(const std::filesystem::path& path) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    absl::StatusOr<std::string> name = RegisterPlugin(path);
    if (name.ok()) return name;
    const std::string message =
        Cat("device plug-in ", StringOf(path), ": ", name.status().message());
    return WithMessage(name.status(), AsPrintableAscii(message));
  });
}

}  // namespace loadcombine
