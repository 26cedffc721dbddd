#include <loadcombine/loadcombine_c.h>
#include <stdio.h>
#include <stdlib.h>

static void check(loadcombine_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error->message);
  loadcombine_error_free(error);
  exit(1);
}

int main(void) {
  const int64_t shape[] = {2, 2};
  float weights[] = {1, 2, 3, 4};
  const loadcombine_tensor source = {
      .name = "w", .dtype = LOADCOMBINE_FLOAT32, .rank = 2, .shape = shape, .data = weights};
  const loadcombine_request saving = {
      .struct_size = sizeof(saving), .path = "w.pdiparams", .dtype = LOADCOMBINE_BFLOAT16};
  check(loadcombine_save(&saving, &source, 1));

  /* Read it back into doubles, in column-major order. */
  const int64_t strides[] = {1, 2};
  double columns[4];
  const loadcombine_tensor target = {.name = "w",
                                     .dtype = LOADCOMBINE_FLOAT64,
                                     .rank = 2,
                                     .shape = shape,
                                     .strides = strides,
                                     .data = columns};
  const loadcombine_request loading = {.struct_size = sizeof(loading), .path = "w.pdiparams"};
  check(loadcombine_load_into(&loading, &target, 1, NULL));
  printf("%g %g %g %g\n", columns[0], columns[1], columns[2], columns[3]);
}
