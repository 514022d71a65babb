// The shim's part for mtmd, llama.cpp's library for images.
#pragma once

#include <mtmd.h>

#ifdef __cplusplus
extern "C" {
#endif

// Each returns NULL on failure; the reason is in the log.
mtmd_context *shim_projector_load(const char *path, const struct llama_model *model, struct mtmd_context_params params);
mtmd_input_chunks *shim_image_chunks(mtmd_context *projector, uint32_t width, uint32_t height, const uint8_t *rgb);

struct shim_projector_needs {
    int32_t largest_image;
    bool both_ways;
};

// Loads a projector without its buffers, and reports whether that worked. bytes has an element for each of ggml's devices.
bool shim_projector_measure(const char *path, struct mtmd_context_params params, struct shim_projector_needs *needs,
                            size_t *bytes);

// Encodes an image chunk and decodes it, batch_size cells at a time. Returns llama_process's status, or a negative one.
int32_t shim_image_decode(struct llama_context *ctx, mtmd_context *projector, const mtmd_input_chunk *chunk,
                          llama_seq_id seq, llama_pos pos, int32_t batch_size);

#ifdef __cplusplus
}
#endif
