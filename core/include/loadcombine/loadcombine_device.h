/* A device as a table of C callbacks, and the entry point of a device plug-in.
 *
 * A C program gives the table to loadcombine_device_create, in loadcombine_c.h. A plug-in is a
 * shared library that makes such tables on request; it needs this header, and links nothing of
 * ours. C++ code can make the table from a device context: core/device_plugin.h. */
#ifndef LOADCOMBINE_LOADCOMBINE_DEVICE_H_
#define LOADCOMBINE_LOADCOMBINE_DEVICE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where a callback says why it failed, as by snprintf. It arrives empty. Bytes that are not
 * printable ASCII are shown escaped. This struct never grows. */
typedef struct loadcombine_message {
  char text[512];
} loadcombine_message;

/* One allocation. It arrives zeroed. This struct never grows. */
typedef struct loadcombine_memory {
  /* The first byte. The library adds offsets to a device's address, and never reads through it. */
  void* data;
  void* handle; /* Anything else that freeing needs. The library only hands it back. */
} loadcombine_memory;

/* Zero it, set `struct_size` to its sizeof, and fill in the rest. It grows as loadcombine_request
 * does. The library copies it, and the string too.
 *
 * Errors. A callback returns 0 for success. Otherwise it returns one of Abseil's status codes, such
 * as LOADCOMBINE_RESOURCE_EXHAUSTED (8) of loadcombine_c.h, which the caller then gets. Any other
 * number, such as a driver's negative one, is reported as "unknown" (2) and shown in the message.
 * What a failed callback has set is ignored, and is not freed.
 *
 * Copies may be asynchronous, and start at any address. Both ranges stay alive and untouched until
 * `wait` or a later fence has returned, and `wait` is called after a failure too.
 *
 * Threads. Callbacks come from the library's threads as well as the caller's. Without fences, one
 * load or save makes one call at a time; with them, several at once. Loads that share a device do
 * not take turns. `allocate` is called on the thread that started the load, which for a stream is
 * its own. The callbacks that return nothing may come from any thread at any time. */
typedef struct loadcombine_device_callbacks {
  size_t struct_size;
  void* user; /* The first argument of each callback. */
  /* Optional. Called once, after every other callback: when the device has been freed, and so has
   * each value and stream that uses it. */
  void (*release)(void* user);

  /* The place, such as "npu" and 0. Memory of the backend "cpu" must be the host's: payloads are
   * read straight into it, with no copy call. */
  const char* backend;
  int32_t index;

  /* Required. `bytes` is never 0. No copy of the library's is in flight when memory is freed. */
  int32_t (*allocate)(void* user, size_t bytes, loadcombine_memory* memory,
                      loadcombine_message* error);
  void (*deallocate)(void* user, loadcombine_memory memory);
  int32_t (*copy_to_device)(void* user, void* to, const void* from, size_t bytes,
                            loadcombine_message* error);
  int32_t (*copy_to_host)(void* user, void* to, const void* from, size_t bytes,
                          loadcombine_message* error);
  /* Returns when no earlier copy is in flight, with the first error among them. */
  int32_t (*wait)(void* user, loadcombine_message* error);

  /* Optional, both or neither: host memory that copies faster, such as pinned memory. */
  int32_t (*allocate_staging)(void* user, size_t bytes, loadcombine_memory* memory,
                              loadcombine_message* error);
  void (*deallocate_staging)(void* user, loadcombine_memory memory);

  /* Optional, all three or none. `mark` sets *fence to any value. `wait_fence` is as `wait`, but
   * only for the copies that were queued before that. A fence may be waited for any number of
   * times, none included, and is then freed. */
  int32_t (*mark)(void* user, void** fence, loadcombine_message* error);
  int32_t (*wait_fence)(void* user, void* fence, loadcombine_message* error);
  void (*free_fence)(void* user, void* fence);

  /* Optional. Copies `count` float32 elements, and leaves them as float16, rounded to nearest even.
   * Without it the host casts while it reads, which halves the traffic on the link. */
  int32_t (*copy_to_device_as_half)(void* user, void* to, const void* from, size_t count,
                                    loadcombine_message* error);

  /* The size of a staging slot: a multiple of 64 KiB, up to 256 MiB. 0 means 2 MiB. */
  size_t slot_bytes;
  /* Neighbouring tensors share an allocation of up to this size, at multiples of 256 bytes from its
   * start. 0 gives each tensor its own. */
  size_t pack_bytes;
} loadcombine_device_callbacks;

/* A kind of device. It grows as the table above does, and lives as long as the process. */
typedef struct loadcombine_device_backend {
  size_t struct_size;
  const char* name; /* As in "NAME:0". Not empty, with no colon, and neither "cpu" nor "cuda". */
  /* Opens device number `index`, and sets *callbacks to a table that stays valid until its
   * `release`. Its place must be `name` and `index`, or else "cpu". `stream` is the caller's queue
   * in the backend's own terms, or null to let the backend choose; a backend without queues refuses
   * any other. Several threads may call it at once. */
  int32_t (*open)(int32_t index, void* stream, const loadcombine_device_callbacks** callbacks,
                  loadcombine_message* error);
} loadcombine_device_backend;

/* A plug-in defines this. Each call returns the same pointer. It should not touch the driver, so
 * that a machine without one fails only in `open`. */
#if defined(_WIN32)
__declspec(dllexport)
#elif defined(__GNUC__)
__attribute__((visibility("default")))
#endif
    const loadcombine_device_backend* loadcombine_device_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
