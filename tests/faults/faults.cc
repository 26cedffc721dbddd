#include "tests/faults/faults.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>

namespace {

using CallNames = std::array<char, 256>;

struct {
  std::atomic<bool> is_on = false;
  CallNames armed{};
  CallNames refused{};
  long first = 0;
  long count = 0;
  int effect = 0;
  int refusal = 0;
  bool announces = false;
  std::atomic<long> seen = 0;
  std::atomic<long> injected = 0;
} constinit plan;

constinit std::atomic<long> live_blocks = 0;
constinit std::atomic<long> live_mapped_bytes = 0;

// What is to happen to this call, or 0.
int EffectOn(const char* name) {
  if (!plan.is_on) return 0;
  if (std::strstr(plan.refused.data(), name) != nullptr) return plan.refusal;
  if (std::strstr(plan.armed.data(), name) == nullptr) return 0;
  const long number = plan.seen++;
  if (number < plan.first || number - plan.first >= plan.count) return 0;
  ++plan.injected;
  constexpr std::string_view kAnnouncement = "[fault]\n";
  if (plan.announces) syscall(SYS_write, 2, kAnnouncement.data(), kAnnouncement.size());
  if (plan.effect == kFaultKill) std::raise(SIGKILL);
  return plan.effect;
}

constexpr long kMapFixed = 0x10;  // MAP_FIXED: such a mapping replaces part of another.
constexpr long kFuseMagic = 0x65735546;

// On 64-bit Linux, six integer registers carry the arguments of every call here.
using AnyCall = long (*)(long, long, long, long, long, long);

// A sanitizer that is linked into the program has its own version, which must not be bypassed.
AnyCall NextOf(const char* name, [[maybe_unused]] const char* sanitizers_name) {
#ifndef FAULTS_PRELOADED
  if (void* found = dlsym(RTLD_DEFAULT, sanitizers_name)) return reinterpret_cast<AnyCall>(found);
#endif
  return reinterpret_cast<AnyCall>(dlsym(RTLD_NEXT, name));
}

enum class Failure { kSetsErrno, kReturnsIt, kReturnsItNegated, kReturnsNull };

long Intercept(std::string_view name, Failure failure, AnyCall next, long a, long b, long c, long d,
               long e, long f) {
  const int effect = EffectOn(name.data());
  if (effect == kFaultNothing) return 0;
  if (effect > 0) {
    if (name == ",close,") next(a, b, c, d, e, f);  // It frees the descriptor whatever it reports.
    errno = effect;
    if (failure == Failure::kSetsErrno) return -1;
    return failure == Failure::kReturnsIt ? effect : failure == Failure::kReturnsNull ? 0 : -effect;
  }
  const long result = next(a, b, effect == kFaultShort ? (c + 1) / 2 : c, d, e, f);
  if (effect == kFaultFuse) {
    // The argument is a struct statfs, with f_type first.
    *reinterpret_cast<long*>(b) = kFuseMagic;  // NOLINT(performance-no-int-to-ptr)
  }
  if (name == ",mmap," && result != -1 && (d & kMapFixed) == 0) live_mapped_bytes += b;
  if (name == ",munmap,") live_mapped_bytes -= b;
  return result;
}

[[gnu::constructor]] void ArmFromEnvironment() {
  const char* setting = std::getenv("LOADCOMBINE_TEST_FAULT");
  if (setting == nullptr) return;
  std::sscanf(setting, "%255s %ld %ld %d", plan.armed.data(), &plan.first, &plan.count,
              &plan.effect);
  plan.announces = true;
  plan.is_on = true;
}

}  // namespace

// An assembler name avoids repeating each function's C declaration.
#define INTERCEPT(name, failure)                                                \
  extern "C" long faults_##name(long, long, long, long, long, long) asm(#name); \
  long faults_##name(long a, long b, long c, long d, long e, long f) {          \
    static constinit std::atomic<AnyCall> next = nullptr;                       \
    if (next == nullptr) next = NextOf(#name, "__interceptor_" #name);          \
    return Intercept("," #name ",", Failure::failure, next, a, b, c, d, e, f);  \
  }

INTERCEPT(access, kSetsErrno)
INTERCEPT(close, kSetsErrno)
INTERCEPT(faccessat, kSetsErrno)
INTERCEPT(fallocate, kSetsErrno)
INTERCEPT(fchmod, kSetsErrno)
INTERCEPT(fchown, kSetsErrno)
INTERCEPT(fcntl, kSetsErrno)
INTERCEPT(flock, kSetsErrno)
INTERCEPT(fstat, kSetsErrno)
INTERCEPT(fstatfs, kSetsErrno)
INTERCEPT(fsync, kSetsErrno)
INTERCEPT(link, kSetsErrno)
INTERCEPT(linkat, kSetsErrno)
INTERCEPT(lseek, kSetsErrno)
INTERCEPT(madvise, kSetsErrno)
INTERCEPT(mincore, kSetsErrno)
INTERCEPT(mkdir, kSetsErrno)
INTERCEPT(mmap, kSetsErrno)
INTERCEPT(munmap, kSetsErrno)
INTERCEPT(open, kSetsErrno)
INTERCEPT(pread, kSetsErrno)
INTERCEPT(preadv, kSetsErrno)
INTERCEPT(pwrite, kSetsErrno)
INTERCEPT(read, kSetsErrno)
INTERCEPT(readlink, kSetsErrno)
INTERCEPT(rename, kSetsErrno)
INTERCEPT(renameat2, kSetsErrno)
INTERCEPT(sched_getaffinity, kSetsErrno)
INTERCEPT(stat, kSetsErrno)
INTERCEPT(sync_file_range, kSetsErrno)
INTERCEPT(sysinfo, kSetsErrno)
INTERCEPT(write, kSetsErrno)
INTERCEPT(opendir, kReturnsNull)
INTERCEPT(io_uring_queue_init, kReturnsItNegated)
INTERCEPT(io_uring_submit, kReturnsItNegated)
INTERCEPT(posix_memalign, kReturnsIt)
INTERCEPT(pthread_create, kReturnsIt)

void faults_arm(const char* calls, long first, long count, int effect) {
  std::snprintf(plan.armed.data(), plan.armed.size(), "%s", calls);
  plan.first = first;
  plan.count = count;
  plan.effect = effect;
  plan.seen = 0;
  plan.is_on = true;
}

void faults_refuse(const char* calls, int error) {
  std::snprintf(plan.refused.data(), plan.refused.size(), "%s", calls);
  plan.refusal = error;
  plan.is_on = true;
}

long faults_disarm() {
  plan.is_on = false;
  plan.armed[0] = plan.refused[0] = '\0';
  return plan.injected.exchange(0);
}

long faults_live_blocks() { return live_blocks; }
long faults_live_mapped_bytes() { return live_mapped_bytes; }

#ifndef FAULTS_PRELOADED

// The linker sends only the project's own calls here: libarchive ends the process on some of its.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __real_malloc(std::size_t bytes);
extern "C" void* __wrap_malloc(std::size_t bytes) {
  return EffectOn(",malloc,") != 0 ? nullptr : __real_malloc(bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  void* memory = nullptr;
  if (posix_memalign(&memory,
                     std::max(static_cast<std::size_t>(alignment), alignof(std::max_align_t)),
                     bytes) != 0) {
    return nullptr;
  }
  ++live_blocks;
  return memory;
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (void* memory = operator new(bytes, alignment, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& tag) noexcept {
  return operator new (bytes, std::align_val_t{1}, tag);
}
void* operator new(std::size_t bytes) { return operator new (bytes, std::align_val_t{1}); }
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void* operator new[](std::size_t bytes, const std::nothrow_t& tag) noexcept {
  return operator new(bytes, tag);
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live_blocks;
  std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  operator delete(memory);
}
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete[](void* memory, std::size_t) noexcept { operator delete(memory); }

#endif
