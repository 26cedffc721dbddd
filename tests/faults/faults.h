// Makes the n-th of some system calls go wrong. faults.cc interposes on the C library: linked
// into the C++ tests, and preloaded for the command and Python.
#pragma once

extern "C" {

// An effect is an errno for the call to fail with, or one of these.
enum {
  kFaultShort = -1,    // A read or write moves only half of its bytes.
  kFaultKill = -2,     // SIGKILL, before the call.
  kFaultNothing = -3,  // It returns 0, and does nothing.
  kFaultFuse = -4,     // fstatfs says that the file system is FUSE.
};

// `calls` are names between commas, such as ",read,pread,". operator new calls posix_memalign.
// They are numbered together from 0. From number `first` on, `count` of them suffer `effect`.
//
// LOADCOMBINE_TEST_FAULT="calls first count effect" does this as a process starts, and has each
// fault announced on stderr.
void faults_arm(const char* calls, long first, long count, int effect);

// Every call of these fails with `error`, beside what is armed.
void faults_refuse(const char* calls, int error);

// Ends both, and returns how many armed faults were injected.
long faults_disarm();

// What operator new and mmap have allocated that is not yet freed.
long faults_live_blocks();
long faults_live_mapped_bytes();
}
