// The process, its shared libraries and its locale.
#include <dlfcn.h>
#include <fnmatch.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <clocale>

#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constinit std::atomic<std::uint64_t> forks_begun = 0;
constinit std::atomic<std::uint64_t> forks_ended = 0;

// Registered when the library is loaded, not on first use: a fork that is already running its
// handlers skips any that are added meanwhile, and so would go unseen by the first ForkWatch.
const bool kCountsForks = pthread_atfork([] { ++forks_begun; }, [] { ++forks_ended; },
                                         [] { forks_ended = forks_begun.load(); }) == 0;

// Null on a system that has no such locale. uselocale then changes nothing.
locale_t Utf8Locale() {
  static locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return locale;
}

}  // namespace

std::int64_t ProcessId() { return getpid(); }

ForkWatch::ForkWatch() : forks_ended_(forks_ended) {}

bool ForkWatch::SawFork() const { return !kCountsForks || forks_begun != forks_ended_; }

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
