/* The Paddle plugin's switches, for C and C++ programs. `python -m loadcombine.paddle --library`
 * builds the plugin, which enables itself when it is loaded.
 *
 * Any thread may call these, but do not enable or disable while another is inside Paddle. */
#ifndef LOADCOMBINE_PADDLE_PLUGIN_H_
#define LOADCOMBINE_PADDLE_PLUGIN_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Returns null, or why this Paddle cannot be served, in which case nothing has been changed. The
 * text is valid until the next call. Does nothing if the plugin is enabled already. If only the
 * optional shape check cannot be installed, it succeeds, with one warning on stderr. */
const char* loadcombine_paddle_enable(void);

/* Gives Paddle its own loaders back. Tensors that are loaded already stay valid. */
void loadcombine_paddle_disable(void);

/* Takes one of loadcombine_c.h's LOADCOMBINE_MODE values, for all later loads. The plugin starts in
 * the mode that LOADCOMBINE_PADDLE_MODE names (copy, direct or map), and otherwise in AUTO. Any
 * other value makes each load fail. */
void loadcombine_paddle_set_mode(int32_t mode);

/* A count since the plugin was loaded, or -1 for an unknown name:
 *   "loads", "tensors", "bytes"   what the plugin served
 *   "in_place"                    those loads that read straight into the outputs' own memory
 *   "errors"                      loads that it refused
 *   "delegated"                   loads left to Paddle: of no variables, or for a device not served
 *   "dropped_tokens"              tokens that NFD dropped from vocabularies */
int64_t loadcombine_paddle_count(const char* name);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
