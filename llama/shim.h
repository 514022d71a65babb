// The shim keeps C++ exceptions out of Go, and does loops that would cost a cgo
// call for each turn. Other calls go to llama.h directly.
#pragma once

#include <gguf.h>
#include <llama.h>

#ifdef __cplusplus
extern "C" {
#endif

// Returned by the calls below when llama.cpp threw; the reason is in the log.
#define SHIM_THREW (-100)

void shim_init(const char *backend_dir);
const struct ggml_backend_feature *shim_cpu_features(void);

struct llama_model *shim_model_load(const char **paths, size_t n, struct llama_model_params params);
// Reads the header of a GGUF file, or returns NULL.
struct gguf_context *shim_gguf_open(const char *path);
// Matches a tensor's name as the engine does. Returns 1, 0 or SHIM_THREW.
int32_t shim_matches(const char *pattern, const char *name);

// Drops from params what the system would refuse: the engine would complain of that at every step.
void shim_threadpool_restrict(struct ggml_threadpool_params *params);
ggml_threadpool_t shim_threadpool_new(struct ggml_threadpool_params params);
void shim_threadpool_free(ggml_threadpool_t pool);

struct llama_context *shim_context_new(struct llama_model *model, struct llama_context_params params);

// Returns the number of tokens, or INT32_MIN on failure.
int32_t shim_tokenize(const struct llama_vocab *vocab, const char *text, int32_t len, llama_token *out, int32_t cap,
                      bool add_special, bool parse_special);
int32_t shim_piece(const struct llama_vocab *vocab, llama_token token, char *out, int32_t cap);

struct shim_entry {
    llama_token token;
    llama_pos pos;
    llama_seq_id seq;
    bool output;
};

// What a draft head takes beside each entry's token, or in its place.
enum shim_row_kind { SHIM_NO_ROWS, SHIM_STATE_ROWS, SHIM_EMBEDDING_ROWS };

struct llama_batch_ext *shim_batch_new(struct llama_context *ctx);
// Processes n entries through batch, and waits for the device. rows has width floats for each. Returns llama_process's status.
int32_t shim_process(struct llama_context *ctx, enum llama_process_type type, struct llama_batch_ext *batch,
                     const struct shim_entry *entries, int32_t n, enum shim_row_kind kind, const float *rows,
                     size_t width);

ggml_backend_buffer_t shim_buffer_alloc(ggml_backend_buffer_type_t type, size_t size);

// Each returns a number of bytes, or 0 on failure.
size_t shim_state_size(struct llama_context *ctx, llama_seq_id seq, llama_state_seq_flags flags);
size_t shim_state_get(struct llama_context *ctx, llama_seq_id seq, llama_state_seq_flags flags, uint8_t *out, size_t n);
size_t shim_state_set(struct llama_context *ctx, llama_seq_id seq, llama_state_seq_flags flags, const uint8_t *in,
                      size_t n);

struct llama_sampler *shim_penalties(int32_t n_vocab, int32_t last_n, float repeat, float frequency, float presence);
struct llama_sampler *shim_dry(const struct llama_vocab *vocab, float multiplier, float base, int32_t allowed_length,
                               int32_t last_n, const char **breakers, size_t n_breakers);
struct llama_sampler *shim_grammar(const struct llama_vocab *vocab, const char *gbnf);
bool shim_apply(struct llama_sampler *sampler, llama_token_data *candidates, size_t n);
bool shim_accept(struct llama_sampler *sampler, const llama_token *tokens, size_t n);

// Picks a token with the chain's samplers from first on, without accepting it. Returns a negative number on failure.
llama_token shim_pick(struct llama_sampler *chain, int32_t first, llama_token_data *candidates, size_t n, bool sorted);

#ifdef __cplusplus
}
#endif
