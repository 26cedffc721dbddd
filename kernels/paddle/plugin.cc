// Switches the hooks on and off.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <stdexcept>
#include <utility>

#include "kernels/paddle/hooks.h"
#include "loadcombine/loadcombine_c.h"
#include "loadcombine/paddle_plugin.h"

namespace loadcombine::plugin {
namespace {

std::mutex switch_mutex;

// Never destroyed: it holds copies of Paddle's kernels, and Paddle may be gone by then.
Undo& Installed() {
  static auto* const undo = new Undo;
  return *undo;
}

// Undoes all but the first `kept` changes.
void RollBack(std::size_t kept) {
  for (Undo& undo = Installed(); undo.size() > kept; undo.pop_back()) undo.back()();
}

void RemoveHooks() {
  state.enabled = false;
  RollBack(0);
}

// Loads work without such a hook, so its failure is only a warning, once in a process.
template <void (*kHook)(Undo&)>
void TryOptionalHook(const char* loss) {
  const std::size_t installed = Installed().size();
  try {
    kHook(Installed());
  } catch (const std::exception& error) {
    RollBack(installed);
    static bool has_warned = false;
    if (std::exchange(has_warned, true)) return;
    std::fprintf(stderr, "loadcombine: warning: %s with this Paddle, as %s\n", loss, error.what());
  }
}

void InstallHooks() {
  if (loadcombine_abi_version() != LOADCOMBINE_ABI_VERSION) {
    throw std::runtime_error("the plugin was built for another libloadcombine_c");
  }
  HookKernels(Installed());
  HookPirLoader(Installed());
  TryOptionalHook<HookOperatorCreation>("the shapes of .pdmodel programs may go unchecked");
  TryOptionalHook<HookPirPredictor>("the predictor cannot cast to a .json program's dtypes");
  state.enabled = true;
}

// Linking or preloading the plugin enables it. Such a program can learn of a failure only by
// stderr.
__attribute__((constructor)) void EnableOnLoad() {
  const char* mode = std::getenv("LOADCOMBINE_PADDLE_MODE");
  const std::map<std::string, int> modes = {{"copy", LOADCOMBINE_MODE_COPY},
                                            {"direct", LOADCOMBINE_MODE_DIRECT},
                                            {"map", LOADCOMBINE_MODE_MAP}};
  if (mode != nullptr && modes.count(mode) != 0) state.mode = modes.at(mode);
  if (const char* reason = loadcombine_paddle_enable()) {
    std::fprintf(stderr, "loadcombine: not serving this Paddle, as %s\n", reason);
  }
}

}  // namespace

// As in the Python package's shapes.py. A negative rank accepts any shape.
struct Declaration {
  const char* name;
  const std::int64_t* shape;
  std::int32_t rank;
  std::int32_t dtype;
};

}  // namespace loadcombine::plugin

namespace plugin = loadcombine::plugin;

const char* loadcombine_paddle_enable() {
  const std::lock_guard lock(plugin::switch_mutex);
  static std::string reason;
  try {
    if (!plugin::state.enabled) plugin::InstallHooks();
    return nullptr;
  } catch (const std::exception& error) {
    plugin::RemoveHooks();
    reason = error.what();
    return reason.c_str();
  }
}

void loadcombine_paddle_disable() {
  const std::lock_guard lock(plugin::switch_mutex);
  plugin::RemoveHooks();
}

void loadcombine_paddle_set_mode(int32_t mode) { plugin::state.mode = mode; }

int64_t loadcombine_paddle_count(const char* name) {
  const plugin::State& state = plugin::state;
  const std::map<std::string, std::int64_t> counts = {
      {"loads", state.loads},         {"tensors", state.tensors},
      {"bytes", state.bytes},         {"errors", state.errors},
      {"delegated", state.delegated}, {"dropped_tokens", state.dropped_tokens},
      {"in_place", state.in_place}};
  const auto found = counts.find(name);
  return found == counts.end() ? -1 : found->second;
}

// Only for shapes.py. Replaces this thread's declarations; a negative count ends them.
extern "C" __attribute__((visibility("default"))) void loadcombine_paddle_declare(
    const plugin::Declaration* variables, int count) {
  if (count < 0) return plugin::declared_variables.reset();

  plugin::DeclaredVariables& declared = plugin::declared_variables.emplace();
  try {
    for (int i = 0; i < count; ++i) {
      const auto& [name, shape, rank, dtype] = variables[i];
      plugin::Expectation& expected = declared[name] = {name, std::nullopt, dtype};
      if (rank >= 0) expected.shape.emplace(shape, shape + rank);
    }
  } catch (const std::bad_alloc&) {
    declared.clear();  // The load goes on without its declarations.
  }
}
