// The process, its forks, its shared libraries and its locale.
#include <dlfcn.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <atomic>
#include <chrono>
#include <clocale>
#include <cstdlib>
#include <thread>

#include "core/interruption.h"
#include "core/once.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constinit std::atomic<std::uint64_t> forks_begun = 0;
constinit std::atomic<std::uint64_t> forks_ended = 0;
constinit std::atomic<std::uint64_t> fork_generation = 1;  // Higher than in any ancestor.

void AfterForkInChild() {
  forks_ended = forks_begun.load();
  ++fork_generation;
}

// Registered when the library is loaded, not on first use: a fork that is already running its
// handlers skips any that are added meanwhile, and so would go unseen by the first ForkWatch.
const bool kCountsForks =
    pthread_atfork([] { ++forks_begun; }, [] { ++forks_ended; }, AfterForkInChild) == 0;

// Null on a system that has no such locale. uselocale then changes nothing.
locale_t Utf8Locale() {
#ifdef __APPLE__
  constexpr const char* kName = "UTF-8";  // Only its latest versions have the other name.
#else
  constexpr const char* kName = "C.UTF-8";
#endif
  return Once([] { return newlocale(LC_CTYPE_MASK, kName, nullptr); });
}

}  // namespace

std::int64_t ProcessId() { return getpid(); }

std::optional<std::string> FindEnvironmentVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

ForkWatch::ForkWatch() : forks_ended_(forks_ended) {}

bool ForkWatch::SawFork() const { return !kCountsForks || forks_begun != forks_ended_; }

std::uint64_t DescriptorLimit() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}

// The lock is one word, so that a child can take it over in one step. Waiting is by back-off.
void ForkSafeMutex::lock() {
  constexpr std::uint64_t kTriesBeforeSleeping = 64;
  constexpr std::chrono::microseconds kSleep{100};
  const std::uint64_t self = fork_generation.load(std::memory_order_relaxed);
  std::uint64_t holder = 0;
  for (std::uint64_t tries = 0; !holder_.compare_exchange_strong(holder, self); ++tries) {
    if (holder != self) continue;  // It is free, or was held in an ancestor.
    holder = 0;
    if (tries < kTriesBeforeSleeping) {
      std::this_thread::yield();
    } else {
      CheckInterruption().IgnoreError();
      std::this_thread::sleep_for(kSleep);
    }
  }

  if (holder == 0) return;
  for (const auto& [object, reset] : guarded_) {
    if (object != nullptr) reset(object);
  }
}

absl::StatusOr<void*> OpenSharedLibrary(const char* name) {
  if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  return Unavailable(dlerror());
}

void* FindLibrarySymbol(void* library, const char* name) { return dlsym(library, name); }

bool MatchesGlob(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), FNM_NOESCAPE) == 0;
}

Utf8LocaleScope::Utf8LocaleScope() : previous_(uselocale(Utf8Locale())) {}

Utf8LocaleScope::~Utf8LocaleScope() { uselocale(static_cast<locale_t>(previous_)); }

}  // namespace loadcombine
