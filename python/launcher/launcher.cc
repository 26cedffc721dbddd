// The wheel's `loadcombine` program, for Linux. It finds the package's native module, and calls the
// command's main function there. It starts no Python.
#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <string>
#include <string_view>

namespace {

constexpr int kCannotRun = 127;  // As in a shell.

// Where installers put packages, from where they put programs. The first serves virtual
// environments, pipx, conda, `pip --user` and the system, and the second `pip --target`.
constexpr std::array kSitePatterns = {"/../lib*/python3*/*-packages", "/.."};

// The folder that this program is in, with links resolved, or "" if /proc is not mounted.
std::string OwnFolder() {
  std::string path(PATH_MAX, '\0');
  const ssize_t size = readlink("/proc/self/exe", path.data(), path.size());
  return size > 0 ? path.substr(0, path.rfind('/', size - 1)) : "";
}

std::string EscapedForGlob(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// The path of the module that was installed with this program, or "".
std::string FindModule(const std::string& folder) {
  std::string module = folder + "/../" LOADCOMBINE_MODULE;  // For the copy inside the package.
  if (Exists(module)) return module;

  for (const char* const pattern : kSitePatterns) {
    glob_t sites{};  // Never freed: it is small, and made once.
    glob((EscapedForGlob(folder) + pattern).c_str(), 0, nullptr, &sites);
    for (std::size_t i = 0; i < sites.gl_pathc; ++i) {
      // Several Pythons can share a prefix, each with a different release.
      const std::string package = std::string(sites.gl_pathv[i]) + "/loadcombine";
      module = package + "/" LOADCOMBINE_MODULE;
      if (Exists(package + "-" LOADCOMBINE_VERSION ".dist-info") && Exists(module)) return module;
    }
  }
  return "";
}

// For any other layout. The installer wrote its Python's path into this script.
int RunThroughPython(const std::string& folder, char** argv) {
  constexpr const char* kScript = "loadcombine-python";
  execv((folder + "/" + kScript).c_str(), argv);
  execvp(kScript, argv);
  std::fprintf(stderr, "loadcombine: cannot find the package; try `python -m loadcombine`\n");
  return kCannotRun;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string folder = OwnFolder();
  const std::string path = folder.empty() ? "" : FindModule(folder);
  if (path.empty()) return RunThroughPython(folder, argv);

  void* const module = dlopen(path.c_str(), RTLD_LAZY);
  void* const command = module != nullptr ? dlsym(module, "loadcombine_main") : nullptr;
  if (command == nullptr) {
    std::fprintf(stderr, "loadcombine: %s\n", dlerror());
    return kCannotRun;
  }
  return reinterpret_cast<int (*)(int, char**)>(command)(argc, argv);
}
