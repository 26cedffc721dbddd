#include "core/platform/fork_watch.h"

#include <pthread.h>

#include <atomic>

namespace loadcombine {
namespace {

constinit std::atomic<std::uint64_t> forks_begun = 0;
constinit std::atomic<std::uint64_t> forks_ended = 0;

// Registered when the library is loaded, since a fork under way would miss a later registration.
const bool kCountsForks = pthread_atfork([] { ++forks_begun; }, [] { ++forks_ended; },
                                         [] { forks_ended = forks_begun.load(); }) == 0;

}  // namespace

ForkWatch::ForkWatch() : forks_ended_(forks_ended) {}

bool ForkWatch::SawOne() const { return !kCountsForks || forks_begun != forks_ended_; }

}  // namespace loadcombine
