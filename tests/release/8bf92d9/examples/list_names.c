#include <loadcombine/loadcombine_c.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const loadcombine_request request = {.struct_size = sizeof(request), .path = argv[argc - 1]};
  loadcombine_model* model = NULL;
  loadcombine_error* error = loadcombine_load_model(&request, &model);
  if (error != NULL) {
    fprintf(stderr, "%s\n", error->message);
    loadcombine_error_free(error);
    return 1;
  }
  for (size_t i = 0; i < model->count; ++i)
    printf("%s: %zu bytes\n", model->names[i], model->values[i]->bytes);
  loadcombine_model_free(model);
}
