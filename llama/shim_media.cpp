#include "shim_media.h"
#include "shim.h"
#include "shim_guard.h"

#include <mtmd-helper.h>

mtmd_context *shim_projector_load(const char *path, const llama_model *model, mtmd_context_params params) {
    mtmd_helper_log_set(forward_log, nullptr);
    return guarded<mtmd_context *>(nullptr, [&] { return mtmd_init_from_file(path, model, params); });
}

bool shim_projector_measure(const char *path, mtmd_context_params params, shim_projector_needs *needs, size_t *bytes) {
    mtmd_helper_log_set(forward_log, nullptr);
    return guarded(false, [&] {
        // mtmd.h marks this call as unstable, but has no other way to a dry run.
        mtmd_memory_usage usage = mtmd_get_memory_usage(path, params);
        *needs = {usage.image_max_tokens, usage.use_non_causal};
        bool measured = !usage.backend_mem_usage.empty();
        for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
            bytes[i] = usage.backend_mem_usage[ggml_backend_dev_get(i)];
        }
        return measured;
    });
}

mtmd_input_chunks *shim_image_chunks(mtmd_context *projector, uint32_t width, uint32_t height, const uint8_t *rgb) {
    return guarded<mtmd_input_chunks *>(nullptr, [&] {
        mtmd::bitmap_ptr bitmap(mtmd_bitmap_init(width, height, rgb));
        mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
        const mtmd_input_part image = {nullptr, bitmap.get()};
        const mtmd_input_part *parts[] = {&image};
        return mtmd_tokenize_from_parts(projector, chunks.get(), parts, 1, false) == 0 ? chunks.release() : nullptr;
    });
}

int32_t shim_image_decode(llama_context *ctx, mtmd_context *projector, const mtmd_input_chunk *chunk, llama_seq_id seq,
                          llama_pos pos, int32_t batch_size) {
    return guarded<int32_t>(SHIM_THREW, [&] {
        if (mtmd_encode_chunk(projector, chunk) != 0) {
            return -1;
        }
        int32_t status = mtmd_helper_decode_image_chunk(projector, ctx, chunk, mtmd_get_output_embd(projector), pos,
                                                        seq, batch_size, &pos, nullptr, nullptr);
        llama_synchronize(ctx);
        return status;
    });
}
