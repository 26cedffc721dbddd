#include "cli/devices.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/core/device_plugin.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {

absl::StatusOr<DeviceChoice> ChooseDevice(const std::string& text,
                                          const std::vector<std::string>& plugins) {
  std::string forms = "cpu|cuda:N";
  const auto load = [&forms](const std::string& path) {
    LC_ASSIGN_OR_RETURN(const std::string name, LoadDevicePlugin(path));
    const std::string form = Cat("|", name, ":N");
    if (!absl::StrContains(forms, form)) forms += form;
    return absl::OkStatus();
  };
  for (const std::string& path : plugins) LC_RETURN_IF_ERROR(load(path));

  const std::string variable = FindEnvironmentVariable(kPluginsVariable).value_or("");
  const std::vector<std::string> listed =
      absl::StrSplit(variable, kPathListSeparator, absl::SkipEmpty());
  for (const std::string& path : listed) {
    if (ParsePlace(text)) break;
    // A relative path would run whatever lies in the folder where the command happens to start.
    if (!IsAbsolutePath(path))
      return InvalidArgument(kPluginsVariable, ": ", Printable(path), " is not an absolute path");
    LC_RETURN_IF_ERROR(Annotate(kPluginsVariable, load(path)));
  }
  return DeviceChoice{ParsePlace(text), forms};
}

}  // namespace loadcombine::cli
