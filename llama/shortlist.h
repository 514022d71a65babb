// Passes over a vocabulary's logits that spare the engine's samplers from seeing all of them.
// Each shortlist_ function writes to out, which has room for every token, and returns how many it wrote.
// It returns 0 where it cannot be sure that the samplers would then pick as they do from all tokens.
#pragma once

#include <llama.h>

#ifdef __cplusplus
extern "C" {
#endif

// Logits are passed over in blocks of this many.
#define SHORTLIST_BLOCK 32

// Writes the highest logit of each block to peaks, and returns the highest of all. The calls below need both.
float logits_survey(const float *logits, int32_t n, float *peaks);

// The logarithm of the sum of the exponentials of the logits.
float logits_log_total(const float *logits, int32_t n, const float *peaks, float top);

// The tokens whose logit is at least floor, by id.
int32_t shortlist_from(const float *logits, int32_t n, const float *peaks, float floor, llama_token_data *out);

// The tokens that are among the k best of those up to them, by id. The engine's top-k passes over all
// others, so it keeps the same ones in the same order, even where logits are equal. heap has room for k.
int32_t shortlist_top_k(const float *logits, int32_t n, const float *peaks, int32_t k, float *heap,
                        llama_token_data *out);

// The tokens that the engine's min-p keeps, by id.
int32_t shortlist_min_p(const float *logits, int32_t n, const float *peaks, float top, float p, int32_t min_keep,
                        llama_token_data *out);

// The tokens that the engine's top-p keeps, best first, less those that a min-p right after it would drop.
int32_t shortlist_top_p(const float *logits, int32_t n, const float *peaks, float top, float p, float then_min_p,
                        int32_t min_keep, llama_token_data *out);

#ifdef __cplusplus
}
#endif
