/* The Paddle plugin's switches, for C and C++ programs. `python -m loadcombine.paddle --library`
 * builds the plugin, which enables itself when it is loaded.
 *
 * Do not switch while another thread is inside Paddle. */
#ifndef LOADCOMBINE_PADDLE_PLUGIN_H_
#define LOADCOMBINE_PADDLE_PLUGIN_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Returns null, or why this Paddle cannot be served, in which case nothing has been changed. The
 * text is valid until the next call. Does nothing if the plugin is enabled already. */
const char* loadcombine_paddle_enable(void);

/* Gives Paddle its own loaders back. Tensors that are loaded already stay valid. */
void loadcombine_paddle_disable(void);

/* Takes one of loadcombine_c.h's LOADCOMBINE_MODE values, for all later loads. The plugin starts in
 * the mode that LOADCOMBINE_PADDLE_MODE names (copy, direct or map), and otherwise in AUTO. */
void loadcombine_paddle_set_mode(int32_t mode);

/* A count since the plugin was loaded, or -1 for an unknown name:
 *   "loads", "tensors", "bytes"   what the plugin served
 *   "errors"                      loads that it refused
 *   "delegated"                   loads left to Paddle, being for a place that is not served
 *   "dropped_tokens"              tokens that NFD dropped from vocabularies */
int64_t loadcombine_paddle_count(const char* name);

/* Whether a variable of this name is held to its declared shape. The environment variable
 * LOADCOMBINE_CHECK_SHAPES=0 turns that off for all. */
int loadcombine_paddle_checks(const char* name);

/* Declares a variable's shape for this thread's loads of .json models, in place of the shapes that
 * the outputs have. A null name forgets all declarations. */
void loadcombine_paddle_declare(const char* name, const int64_t* shape, int rank);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
