/* The C interface, for adapters that live inside another framework's process. Its library,
 * libloadcombine_c, exports these functions and nothing else, so no C++ ABI crosses over.
 *
 * Within one ABI version, functions are only added and structs only grow at their end. All
 * functions are safe to call from any thread. */
#ifndef LOADCOMBINE_LOADCOMBINE_C_H_
#define LOADCOMBINE_LOADCOMBINE_C_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOADCOMBINE_ABI_VERSION 1

/* The version that the library was built with. */
uint32_t loadcombine_abi_version(void);

/* Abseil's numbers. A few others can come up, from a failure outside the library. */
enum {
  LOADCOMBINE_INVALID_ARGUMENT = 3,
  LOADCOMBINE_RESOURCE_EXHAUSTED = 8,
  LOADCOMBINE_FAILED_PRECONDITION = 9,
  LOADCOMBINE_UNIMPLEMENTED = 12,
  LOADCOMBINE_UNAVAILABLE = 14,
  LOADCOMBINE_DATA_LOSS = 15
};

typedef struct loadcombine_error {
  int32_t code;
  const char* message; /* UTF-8, safe to print. */
} loadcombine_error;

void loadcombine_error_free(loadcombine_error* error);

enum { LOADCOMBINE_DENSE = 0, LOADCOMBINE_VOCAB = 1 };
enum { LOADCOMBINE_FP16_OFF = 0, LOADCOMBINE_FP16_FLOATING = 1, LOADCOMBINE_FP16_LIKE_PADDLE = 2 };
enum {
  LOADCOMBINE_MODE_AUTO = 0,
  LOADCOMBINE_MODE_COPY = 1,
  LOADCOMBINE_MODE_MAP = 2,
  LOADCOMBINE_MODE_DIRECT = 3
};
enum { LOADCOMBINE_ANY = -1 };

/* What one record must be. This struct is used in arrays, and so never grows. */
typedef struct loadcombine_spec {
  const char* name; /* Or null. For messages, and to notice an indexed file in another order. */
  int32_t kind;
  int32_t rank;         /* Or LOADCOMBINE_ANY, for any shape. */
  const int64_t* shape; /* A negative dimension matches any size. */
} loadcombine_spec;

/* A GPU to load onto. The load has finished there when it returns. This struct never grows. */
typedef struct loadcombine_cuda {
  int32_t device;
  void* stream; /* A cudaStream_t to queue on; null is the default stream. */
  /* Optional. Called on the loading thread, once for each tensor that is not empty. Returns memory
   * that is safe to write to on `stream`, or null if there is none. It stays the caller's to free,
   * after a failure too. */
  void* (*allocate)(void* user, size_t bytes);
  void* user;
} loadcombine_cuda;

/* Nonzero if the library has CUDA, and the machine a driver and this device. */
int loadcombine_can_use_cuda(int32_t device);

/* Zero it, set `struct_size`, and fill in the rest. All of it is borrowed for the call only. */
typedef struct loadcombine_request {
  size_t struct_size;
  const char* path; /* A combined file; if null, `data` holds its `size` bytes. */
  const void* data;
  size_t size;
  const loadcombine_spec* specs; /* One for each record that the file must hold. */
  size_t count;
  int32_t fp16;
  int32_t mode;                 /* docs/partial-loads.md has the hazards of mapping. */
  const loadcombine_cuda* cuda; /* Null for the host. Vocabularies always stay there. */
} loadcombine_request;

typedef struct loadcombine_lod_level {
  const uint64_t* offsets;
  size_t count;
} loadcombine_lod_level;

typedef struct loadcombine_token {
  const wchar_t* key; /* In NFD, and not terminated. */
  size_t length;
  int32_t id;
} loadcombine_token;

/* A loaded record. It lives independently of the others, and owns all that it points to, but for
 * memory from the caller's allocator. */
typedef struct loadcombine_value {
  int32_t kind;

  int32_t dtype; /* Paddle's code. */
  size_t rank;
  const int64_t* shape;
  size_t lod_levels;
  const loadcombine_lod_level* lod;
  void* data; /* Writable, on the host or the GPU, aligned to 64 bytes. Never null for a tensor. */
  size_t bytes;

  size_t token_count;
  const loadcombine_token* tokens;
  size_t dropped_tokens;
} loadcombine_value;

void loadcombine_value_free(loadcombine_value* value);

/* On success returns null and sets values[0] to values[count - 1], each for the caller to free. On
 * failure returns an error for the caller to free, and leaves `values` alone. */
loadcombine_error* loadcombine_load(const loadcombine_request* request, loadcombine_value** values);

/* All of a model's records, in file order. It owns all that it points to. */
typedef struct loadcombine_model {
  size_t count;
  const char* const* names; /* "0", "1" and so on where nothing names the records. */
  const loadcombine_value* const* values;
} loadcombine_model;

/* Does nothing with null, like the other functions that free. */
void loadcombine_model_free(loadcombine_model* model);

/* Loads whatever a model holds, so the request has no specs. Its path may also be the program, the
 * common prefix or the folder. On success returns null and sets *model, for the caller to free. On
 * failure returns an error for the caller to free. A SelectedRows is LOADCOMBINE_UNIMPLEMENTED. */
loadcombine_error* loadcombine_load_model(const loadcombine_request* request,
                                          loadcombine_model** model);

#ifdef __cplusplus
}
#endif

#endif
