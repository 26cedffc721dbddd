/* The C interface, for adapters that live inside another framework's process. Its library,
 * libloadcombine_c, exports these functions and nothing else, so no C++ ABI crosses over.
 *
 * Within one ABI version, functions are only added and structs only grow at their end, so a program
 * keeps working with every later library. All functions are thread-safe, but one stream is for one
 * thread at a time.
 *
 * A function that can fail returns null on success, and otherwise an error for the caller to free.
 * A list of strings ends with a null pointer. */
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

/* Abseil's status codes. A failure outside the library can give other ones. */
enum {
  LOADCOMBINE_INVALID_ARGUMENT = 3,
  LOADCOMBINE_RESOURCE_EXHAUSTED = 8,
  LOADCOMBINE_FAILED_PRECONDITION = 9,
  LOADCOMBINE_UNIMPLEMENTED = 12,
  LOADCOMBINE_UNAVAILABLE = 14,
  LOADCOMBINE_DATA_LOSS = 15
};

/* What kind of failure an error reports. A later library may add kinds. */
enum {
  LOADCOMBINE_ERROR_OTHER = 0,       /* A wrong argument, an I/O error or a lack of memory. */
  LOADCOMBINE_ERROR_MISSING = 1,     /* A file does not exist. */
  LOADCOMBINE_ERROR_TRUNCATED = 2,   /* A file ends before its content does. */
  LOADCOMBINE_ERROR_DAMAGED = 3,     /* The bytes break their format's rules, or fail a checksum. */
  LOADCOMBINE_ERROR_CHANGED = 4,     /* A file was written to while it was being read. */
  LOADCOMBINE_ERROR_MISMATCHED = 5,  /* A valid file is not what the request expects. */
  LOADCOMBINE_ERROR_UNSUPPORTED = 6, /* A format, dtype or feature that is not handled. */
  LOADCOMBINE_ERROR_OVER_LIMIT = 7   /* A file asks for more than a limit allows. */
};

/* "missing", "truncated" and so on, as a static string. An unknown value gives "other". */
const char* loadcombine_error_kind_name(int32_t kind);

typedef struct loadcombine_error {
  int32_t code;
  const char* message; /* UTF-8, safe to print. */
  /* A LOADCOMBINE_ERROR value. The first release lacks this field. A library has it if and only if
   * it exports loadcombine_error_kind_name, which dlsym can tell. */
  int32_t kind;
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

/* The dtypes, by Paddle's codes. */
enum {
  LOADCOMBINE_BOOL = 0,
  LOADCOMBINE_INT16 = 1,
  LOADCOMBINE_INT32 = 2,
  LOADCOMBINE_INT64 = 3,
  LOADCOMBINE_FLOAT16 = 4,
  LOADCOMBINE_FLOAT32 = 5,
  LOADCOMBINE_FLOAT64 = 6,
  LOADCOMBINE_UINT8 = 20,
  LOADCOMBINE_INT8 = 21,
  LOADCOMBINE_BFLOAT16 = 22,
  LOADCOMBINE_COMPLEX64 = 23,
  LOADCOMBINE_COMPLEX128 = 24,
  LOADCOMBINE_FLOAT8_E4M3FN = 32,
  LOADCOMBINE_FLOAT8_E5M2 = 33,
  LOADCOMBINE_UINT16 = 36,
  LOADCOMBINE_UINT32 = 37,
  LOADCOMBINE_UINT64 = 38
};

/* What one record must be. This struct is used in arrays, and so never grows. */
typedef struct loadcombine_spec {
  const char* name; /* Or null. For messages, and to detect an indexed file in another order. */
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

/* The bytes that the driver has free on that GPU, or 0 if it cannot be used. */
uint64_t loadcombine_cuda_free_bytes(int32_t device);

/* A device of the caller's own, or of a plug-in. Any number of calls may use one at once, if its
 * callbacks allow that. Work on it has finished when a call returns. */
typedef struct loadcombine_device loadcombine_device;
struct loadcombine_device_callbacks; /* In loadcombine_device.h, with their contract. */

/* On success sets *device, for the caller to free. The table's `release` is called on failure too,
 * unless its `struct_size` is not a valid size. */
loadcombine_error* loadcombine_device_create(const struct loadcombine_device_callbacks* callbacks,
                                             loadcombine_device** device);

/* Loads a plug-in for the rest of the process, which runs its code. `path` names the file itself:
 * no folder is searched. Loading the same file again changes nothing. */
loadcombine_error* loadcombine_device_load_plugin(const char* path);

/* Opens a place such as "opencl:0", of a plug-in or built in. `stream` is the backend's own handle
 * of a queue to work on, or null to let it choose. On success sets *device, for the caller to
 * free. */
loadcombine_error* loadcombine_device_open(const char* place, void* stream,
                                           loadcombine_device** device);

/* Values and streams that use the device stay valid. */
void loadcombine_device_free(loadcombine_device* device);

/* Tensors that match `pattern` are cut along `axis`, as by numpy.array_split. A negative axis
 * counts from the last. This struct never grows. */
typedef struct loadcombine_shard_rule {
  const char* pattern;
  int32_t axis; /* Or LOADCOMBINE_WHOLE, to give every rank all of the tensor. */
} loadcombine_shard_rule;
enum { LOADCOMBINE_WHOLE = INT32_MIN };

struct loadcombine_value;

/* Zero it, set `struct_size` to its sizeof, and fill in the rest. All of it is borrowed for the
 * call only. The library accepts the size of every earlier header, and takes the missing fields as
 * zero. It accepts the size of a later header too, provided that the fields it does not know are
 * zero. */
typedef struct loadcombine_request {
  size_t struct_size;
  /* With specs, a combined file. Without, a model in any format that the library was built with:
   * its file, program, prefix or folder. If null, `data` holds the file's `size` bytes. */
  const char* path;
  const void* data;
  size_t size;
  const loadcombine_spec* specs; /* One for each record that the file must hold. */
  size_t count;
  int32_t fp16;
  int32_t mode;                 /* docs/guides/partial-loads.md has the hazards of mapping. */
  const loadcombine_cuda* cuda; /* Null for the host. Vocabularies always stay there. */

  /* The first release lacks the rest. Patterns are names or shell globs, and each must match. */

  const char* rename;      /* A preset, or a file of rules. It comes before all the patterns. */
  const char* const* only; /* Patterns of the records to load. Null means all. */
  int32_t shard_rank;      /* This process's shard, of `shard_ranks`. The first rule that */
  int32_t shard_ranks;     /* matches applies. 0 ranks count as 1. */
  const loadcombine_shard_rule* shard_rules;
  size_t shard_rule_count;

  int32_t dtype;                 /* A floating type for all floating tensors. 0 casts none. */
  int32_t verify_mapped;         /* Nonzero verifies the checksums of mapped tensors too. */
  int32_t map_lazily;            /* Nonzero leaves a file that is not cached to page faults. */
  size_t map_alignment;          /* A tensor is mapped only at a multiple of this. 0 means 64. */
  const char* const* keep_dtype; /* Patterns of the tensors that `dtype` and `fp16` leave alone. */

  /* Optional, and only for loadcombine_load. Gets the header of the tensor for specs[index],
   * perhaps more than once. Returns a dtype for it, or LOADCOMBINE_ANY to leave it to the fields
   * above. Only floating types can be cast. */
  int32_t (*dtype_for)(void* user, size_t index, const struct loadcombine_value* stored);
  /* Optional. Gets each warning, such as what a checkpoint leaves out, or that a cast overflowed.
   */
  void (*warn)(void* user, const char* message);
  void* user; /* For both, which are called on the caller's thread. */

  /* In place of `cuda`: where new tensors go. For loadcombine_load_into and loadcombine_save it is
   * where all the given tensors are, and none of them may have a `cuda`. A library has this field
   * if and only if it exports loadcombine_device_create. */
  const loadcombine_device* device;

  int64_t
      skip_checksums; /* Nonzero verifies no tensor's checksum, as for a file edited in place. */
} loadcombine_request;

typedef struct loadcombine_lod_level {
  const uint64_t* offsets;
  size_t count;
} loadcombine_lod_level;

typedef struct loadcombine_token {
  const wchar_t* key; /* In NFD, and not terminated. UTF-16 on Windows. */
  size_t length;
  int32_t id;
} loadcombine_token;

/* A loaded record. It lives independently of the others, and owns all that it points to, except
 * memory from the caller's allocator. */
typedef struct loadcombine_value {
  int32_t kind;

  int32_t dtype; /* Paddle's code. */
  size_t rank;
  const int64_t* shape;
  size_t lod_levels;
  const loadcombine_lod_level* lod;
  /* Writable, on the host or the GPU, and aligned to 64 bytes or `map_alignment`. Never null for a
   * tensor that is loaded. On a loadcombine_device it is as aligned as that device's allocations,
   * up to 256 bytes. */
  void* data;
  size_t bytes;

  size_t token_count;
  const loadcombine_token* tokens;
  size_t dropped_tokens;

  /* A library has the rest if and only if it exports loadcombine_load_into. */
  const char* name;        /* Its number, such as "0", where nothing names it. */
  const char* copy_reason; /* Why LOADCOMBINE_MODE_MAP had to copy it, or else null. */
  int32_t is_indexed;      /* Nonzero if it is stored in an indexed file, with checksums. */
  /* Null unless the tensor's type has no code, such as "float8_e8m0fnu" or "Q4_K". Then `dtype` is
   * LOADCOMBINE_ANY, `shape` counts elements, and `data` holds their bytes as stored. */
  const char* raw_type;
} loadcombine_value;

void loadcombine_value_free(loadcombine_value* value);

/* On success returns null and sets values[0] to values[count - 1], each for the caller to free. On
 * failure returns an error for the caller to free, and leaves `values` alone. The request cannot
 * have `rename` or `only`. */
loadcombine_error* loadcombine_load(const loadcombine_request* request, loadcombine_value** values);

/* All of a model's records, in file order. It owns all that it points to. */
typedef struct loadcombine_model {
  size_t count;
  const char* const* names; /* "0", "1" and so on where nothing names the records. */
  const loadcombine_value* const* values;
} loadcombine_model;

/* Does nothing with null, like the other functions that free. */
void loadcombine_model_free(loadcombine_model* model);

/* Loads whatever a model holds, so the request has no specs. On success sets *model, for the caller
 * to free. A SelectedRows is LOADCOMBINE_UNIMPLEMENTED, here and below. */
loadcombine_error* loadcombine_load_model(const loadcombine_request* request,
                                          loadcombine_model** model);

/* The same, but reads only headers, and takes specs too. Each value has its stored dtype, or
 * LOADCOMBINE_ANY if it has a `raw_type` or cannot be loaded, and neither data nor tokens. This
 * uses up a pipe. */
loadcombine_error* loadcombine_list(const loadcombine_request* request, loadcombine_model** model);

/* A tensor in the caller's memory, borrowed for the call. This struct never grows. */
typedef struct loadcombine_tensor {
  const char* name;
  int32_t dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null means row-major. */
  void* data;             /* The first element. May be null if there is none. */
  /* Null for the host, or for the request's `device`. Tensors on one GPU must have the same stream.
   * `allocate` is not used. */
  const loadcombine_cuda* cuda;
} loadcombine_tensor;

/* Lists of names. It owns all that it points to. */
typedef struct loadcombine_unmatched {
  const char* const* missing;    /* Targets that nothing filled. */
  const char* const* unexpected; /* Records that no target took. */
} loadcombine_unmatched;

void loadcombine_unmatched_free(loadcombine_unmatched* unmatched);

/* Fills each target in place from the record of its name, cast to the target's dtype. So the
 * request has no cast, and its `cuda` is not used. Targets may share memory.
 *
 * If `unmatched` is null the load is strict: a missing or an unexpected name is an error. Otherwise
 * *unmatched is set on success, for the caller to free.
 *
 * Every header, name, shape and dtype is checked first, and a failure there changes nothing. A
 * later one, such as a failed read, leaves any bytes in the targets, and its message says so. */
loadcombine_error* loadcombine_load_into(const loadcombine_request* request,
                                         const loadcombine_tensor* targets, size_t count,
                                         loadcombine_unmatched** unmatched);

/* Gives a model's values in file order, while a thread reads ahead. */
typedef struct loadcombine_stream loadcombine_stream;

/* Values that are not yet taken use at most `buffer_bytes`, where 0 means 512 MiB. The request's
 * `data`, its callbacks and its CUDA stream must stay valid until the stream is closed, and
 * `allocate` may be called on the reading thread. */
loadcombine_error* loadcombine_stream_open(const loadcombine_request* request, size_t buffer_bytes,
                                           loadcombine_stream** stream);

/* Sets *value, for the caller to free, or to null after the last. A value may outlive the stream.
 * An error ends the stream, and every later call repeats it. */
loadcombine_error* loadcombine_stream_next(loadcombine_stream* stream, loadcombine_value** value);

/* Stops the reading, waits for that, and frees the stream. */
void loadcombine_stream_close(loadcombine_stream* stream);

/* Replaces the file at the request's `path`, atomically. The suffix gives the format: .safetensors,
 * .pdparams, or any other for a combined file. That is indexed if the tensors have names, and plain
 * if none has. They must be row-major, and on the host or one GPU or device. Of the request's other
 * fields, only `fp16`, `dtype`, `keep_dtype`, `warn` and `device` are used. */
loadcombine_error* loadcombine_save(const loadcombine_request* request,
                                    const loadcombine_tensor* tensors, size_t count);

#ifdef __cplusplus
}
#endif

#endif
