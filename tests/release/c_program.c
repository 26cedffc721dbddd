/* Uses every function and struct field of the C interface at 8bf92d9, through that commit's header.
 * The expected values are those of GOLDEN_RECORDS in tests/convert/test_format.py. */
#include <loadcombine/loadcombine_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define CHECK(condition)                                                  \
  do {                                                                    \
    if (!(condition)) {                                                   \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                            \
    }                                                                     \
  } while (0)

enum { kInt16 = 1, kFloat16 = 4, kFloat32 = 5, kFloat64 = 6, kUInt8 = 20 }; /* Paddle's codes. */
enum { kRecords = 6, kFileBytes = 17162 };

static const char kPath[] = LOADCOMBINE_GOLDEN "/indexed-v1.pdiparams";
static const int64_t kBlocksShape[] = {8200}, kAnyRows[] = {-1, 1};
static const loadcombine_spec kSpecs[kRecords] = {
    {"a.vocab", LOADCOMBINE_VOCAB, LOADCOMBINE_ANY, NULL},
    {"b.two_blocks", LOADCOMBINE_DENSE, 1, kBlocksShape},
    {"c.lod", LOADCOMBINE_DENSE, 2, kAnyRows},
    {NULL, LOADCOMBINE_DENSE, 0, NULL},
    {NULL, LOADCOMBINE_DENSE, LOADCOMBINE_ANY, NULL},
    {"f.no_tokens", LOADCOMBINE_VOCAB, LOADCOMBINE_ANY, NULL}};

static unsigned char file_bytes[kFileBytes];

static void ReadFile(void) {
  FILE* file = fopen(kPath, "rb");
  CHECK(file != NULL && fread(file_bytes, 1, kFileBytes, file) == kFileBytes);
  fclose(file);
}

static loadcombine_request FromPath(void) {
  return (loadcombine_request){.struct_size = sizeof(loadcombine_request),
                               .path = kPath,
                               .specs = kSpecs,
                               .count = kRecords};
}

static loadcombine_request FromMemory(void) {
  loadcombine_request request = FromPath();
  request.path = NULL;
  request.data = file_bytes;
  request.size = kFileBytes;
  return request;
}

/* Frees the error, and returns its code, or 0 for success. */
static int CodeOf(loadcombine_error* error) {
  if (error == NULL) return 0;
  const int code = error->code;
  CHECK(code != 0 && strlen(error->message) > 0);
  loadcombine_error_free(error);
  return code;
}

/* Loads with nonzero bytes after the request, which a library that reads past it would notice. */
static int Load(loadcombine_request request, loadcombine_value** values) {
  struct {
    loadcombine_request request;
    unsigned char after[256];
  } padded = {.request = request};
  memset(padded.after, 0xa5, sizeof(padded.after));
  return CodeOf(loadcombine_load(&padded.request, values));
}

static void CheckTensor(const loadcombine_value* value, int dtype, size_t rank, size_t bytes) {
  CHECK(value->kind == LOADCOMBINE_DENSE && value->dtype == dtype);
  CHECK(value->rank == rank && value->bytes == bytes);
  CHECK(value->data != NULL && (uintptr_t)value->data % 64 == 0);
}

static void CheckValues(const loadcombine_value* const* values) {
  /* The empty token and the one that is not UTF-8 are dropped, and the other is put in NFD. */
  const loadcombine_value* vocab = values[0];
  CHECK(vocab->kind == LOADCOMBINE_VOCAB && vocab->token_count == 1 && vocab->dropped_tokens == 2);
  CHECK(vocab->tokens[0].id == 0 && vocab->tokens[0].length == 7);
  CHECK(wmemcmp(vocab->tokens[0].key, L"G\u0307cafe\u0301", 7) == 0);

  CheckTensor(values[1], kInt16, 1, 16400);
  CHECK(values[1]->shape[0] == 8200 && values[1]->lod_levels == 0);
  for (int i = 0; i < 8200; ++i) CHECK(((const int16_t*)values[1]->data)[i] == i % 251);

  const float floats[] = {1, -2, 3.5F};
  const uint64_t offsets[] = {0, 1, 3};
  CheckTensor(values[2], kFloat32, 2, sizeof(floats));
  CHECK(values[2]->shape[0] == 3 && values[2]->shape[1] == 1);
  CHECK(memcmp(values[2]->data, floats, sizeof(floats)) == 0);
  CHECK(values[2]->lod_levels == 1 && values[2]->lod[0].count == 3);
  CHECK(memcmp(values[2]->lod[0].offsets, offsets, sizeof(offsets)) == 0);

  CheckTensor(values[3], kFloat64, 0, 8);
  CHECK(*(const double*)values[3]->data == 0.25);

  CheckTensor(values[4], kUInt8, 2, 0);
  CHECK(values[4]->shape[0] == 0 && values[4]->shape[1] == 3);

  CHECK(values[5]->kind == LOADCOMBINE_VOCAB && values[5]->token_count == 0);
}

static void FreeValues(loadcombine_value** values) {
  for (int i = 0; i < kRecords; ++i) loadcombine_value_free(values[i]);
}

static void TestEveryMode(loadcombine_request request) {
  for (int mode = LOADCOMBINE_MODE_AUTO; mode <= LOADCOMBINE_MODE_DIRECT; ++mode) {
    loadcombine_value* values[kRecords];
    request.mode = mode;
    CHECK(Load(request, values) == 0);
    CheckValues((const loadcombine_value* const*)values);
    memset(values[1]->data, 0, values[1]->bytes); /* This must not reach the source. */
    FreeValues(values);
  }
}

/* Arrays of tokens and of LoD levels have more than one element here, which checks their stride. */
static void TestPlainRecords(void) {
  static const char kBytes[] =
      "\2\0\0\0\0\0\0\0"                                  /* Two tokens. */
      "\1\0\0\0\0\0\0\0x\7\0\0\0"                         /* x: 7 */
      "\2\0\0\0\0\0\0\0yz\5\0\0\0"                        /* yz: 5 */
      "\0\0\0\0\2\0\0\0\0\0\0\0"                          /* A tensor with two LoD levels. */
      "\20\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0" /* [0, 1] */
      "\20\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0" /* [0, 2] */
      "\0\0\0\0\4\0\0\0\10\24\20\2hi";                    /* uint8 [2] */
  const loadcombine_spec specs[] = {{NULL, LOADCOMBINE_VOCAB, LOADCOMBINE_ANY, NULL},
                                    {NULL, LOADCOMBINE_DENSE, LOADCOMBINE_ANY, NULL}};
  const loadcombine_request request = {
      sizeof(request), NULL, kBytes, sizeof(kBytes) - 1, specs, 2, 0, 0, NULL};
  loadcombine_value* values[2];
  CHECK(Load(request, values) == 0);

  const loadcombine_token* tokens = values[0]->tokens;
  CHECK(values[0]->token_count == 2 && tokens[0].id == 7 && tokens[0].key[0] == L'x');
  CHECK(tokens[1].id == 5 && tokens[1].length == 2 && wmemcmp(tokens[1].key, L"yz", 2) == 0);
  loadcombine_value_free(values[0]);

  CHECK(values[1]->lod_levels == 2 && values[1]->lod[1].count == 2);
  CHECK(values[1]->lod[1].offsets[1] == 2 && memcmp(values[1]->data, "hi", 2) == 0);
  loadcombine_value_free(values[1]);
}

static void TestFp16(int fp16, int dtype_of_integers) {
  const uint16_t halves[] = {0x3c00, 0xc000, 0x4300};
  loadcombine_request request = FromPath();
  loadcombine_value* values[kRecords];
  request.fp16 = fp16;
  CHECK(Load(request, values) == 0);
  CheckTensor(values[1], dtype_of_integers, 1, 16400);
  CheckTensor(values[2], kFloat16, 2, sizeof(halves));
  CHECK(memcmp(values[2]->data, halves, sizeof(halves)) == 0);
  FreeValues(values);
}

static void TestWholeModel(loadcombine_request request) {
  const char* const names[] = {"a.vocab", "b.two_blocks", "c.lod", "3", "e.empty", "f.no_tokens"};
  loadcombine_model* model = NULL;
  CHECK(CodeOf(loadcombine_load_model(&request, &model)) == LOADCOMBINE_INVALID_ARGUMENT);

  request.specs = NULL;
  request.count = 0;
  CHECK(CodeOf(loadcombine_load_model(&request, &model)) == 0);
  CHECK(model->count == kRecords);
  for (int i = 0; i < kRecords; ++i) CHECK(strcmp(model->names[i], names[i]) == 0);
  CheckValues(model->values);
  loadcombine_model_free(model);
}

/* Returns the code of a load that must leave its outputs alone. */
static int Failure(loadcombine_request request) {
  loadcombine_value* values[kRecords] = {NULL};
  const int code = Load(request, values);
  for (int i = 0; i < kRecords; ++i) CHECK(values[i] == NULL);
  return code;
}

static void TestWrongRequests(void) {
  CHECK(CodeOf(loadcombine_load(NULL, NULL)) == LOADCOMBINE_INVALID_ARGUMENT);

  loadcombine_request request = FromPath();
  request.struct_size -= 1;
  CHECK(Failure(request) == LOADCOMBINE_INVALID_ARGUMENT);

  request = FromPath();
  request.fp16 = -1;
  CHECK(Failure(request) == LOADCOMBINE_INVALID_ARGUMENT);

  request = FromPath();
  request.mode = -1;
  CHECK(Failure(request) == LOADCOMBINE_INVALID_ARGUMENT);
}

static void TestWrongFiles(void) {
  loadcombine_request request = FromPath();
  request.path = LOADCOMBINE_GOLDEN "/absent";
  CHECK(Failure(request) == LOADCOMBINE_UNAVAILABLE);

  request = FromMemory();
  request.size = 1000;
  CHECK(Failure(request) == LOADCOMBINE_UNAVAILABLE);

  file_bytes[1000] ^= 1;
  CHECK(Failure(FromMemory()) == LOADCOMBINE_DATA_LOSS);
  file_bytes[1000] ^= 1;

  loadcombine_spec specs[kRecords];
  memcpy(specs, kSpecs, sizeof(specs));
  specs[2].shape = (const int64_t[]){3, 2};
  request = FromPath();
  request.specs = specs;
  CHECK(Failure(request) == LOADCOMBINE_INVALID_ARGUMENT);
}

static void* Allocate(void* user, size_t bytes) {
  *(size_t*)user += bytes;
  return NULL;
}

/* With a GPU, the allocator is called and has no memory. Without one, it is never called. */
static void TestCuda(void) {
  size_t requested = 0;
  const loadcombine_cuda cuda = {0, NULL, Allocate, &requested};
  loadcombine_request request = FromPath();
  request.cuda = &cuda;
  const int code = Failure(request);
  if (loadcombine_can_use_cuda(0)) {
    CHECK(code == LOADCOMBINE_RESOURCE_EXHAUSTED && requested > 0);
  } else {
    CHECK(code != 0 && requested == 0);
  }
  CHECK(!loadcombine_can_use_cuda(1000));
}

int main(void) {
  CHECK(loadcombine_abi_version() == LOADCOMBINE_ABI_VERSION);
  ReadFile();

  TestEveryMode(FromPath());
  TestEveryMode(FromMemory());
  TestPlainRecords();
  TestFp16(LOADCOMBINE_FP16_FLOATING, kInt16);
  TestFp16(LOADCOMBINE_FP16_LIKE_PADDLE, kFloat16);
  TestWholeModel(FromPath());
  TestWholeModel(FromMemory());
  TestWrongRequests();
  TestWrongFiles();
  TestCuda();

  loadcombine_error_free(NULL);
  loadcombine_value_free(NULL);
  loadcombine_model_free(NULL);
  return 0;
}
