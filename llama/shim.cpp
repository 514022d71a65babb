#include "shim.h"
#include "shim_guard.h"

#include <climits>
#include <cstring>
#include <future>
#include <pthread.h>
#include <regex>
#include <stdexcept>
#include <string>
#include <thread>
#include <type_traits>

namespace {

// The CPU backend may be a module, whose functions cannot be linked.
template <class Function> Function cpu_function(const char *name) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    return cpu ? (Function)ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), name) : nullptr;
}

// Tries params on the calling thread, which is then spoilt for other work.
void keep_what_is_granted(ggml_threadpool_params *params) {
#ifdef __linux__
    cpu_set_t cpus = {};
    for (int i = 0; i < GGML_MAX_N_THREADS; i++) {
        if (params->cpumask[i]) {
            CPU_SET(i, &cpus);
        }
    }
    bool granted = sched_setaffinity(0, sizeof cpus, &cpus) == 0 && sched_getaffinity(0, sizeof cpus, &cpus) == 0;
    for (int i = 0; i < GGML_MAX_N_THREADS; i++) {
        params->cpumask[i] = granted && CPU_ISSET(i, &cpus);
    }
#endif
    if (params->prio > GGML_SCHED_PRIO_NORMAL) {
        const int engine_levels[] = {0, 40, 80, 90};
        sched_param level = {};
        level.sched_priority = engine_levels[params->prio];
        if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &level) != 0) {
            params->prio = GGML_SCHED_PRIO_NORMAL;
        }
    }
}

} // namespace

void shim_init(const char *backend_dir) {
    llama_log_set(forward_log, nullptr);
    guarded(false, [&] {
        // Backends are either linked in, or modules beside the libraries.
        if (ggml_backend_reg_count() == 0) {
            ggml_backend_load_all_from_path(backend_dir);
        }
        if (ggml_backend_reg_count() == 0) {
            ggml_backend_load_all();
        }
        llama_backend_init();
        return true;
    });
}

const ggml_backend_feature *shim_cpu_features(void) {
    auto features = cpu_function<ggml_backend_get_features_t>("ggml_backend_get_features");
    return features ? features(ggml_backend_reg_by_name("CPU")) : nullptr;
}

llama_model *shim_model_load(const char **paths, size_t n, llama_model_params params) {
    params.progress_callback = [](float, void *) { return true; };
    // Repacking weights starts a team of OpenMP threads, which lasts as long as the thread that started it. Once there are more
    // of those than CPUs, every team sleeps at each barrier instead of spinning, and decoding is a third slower.
    return guarded<llama_model *>(nullptr, [&] {
        return std::async(std::launch::async, llama_model_load_from_splits, paths, n, params).get();
    });
}

gguf_context *shim_gguf_open(const char *path) {
    gguf_init_params params = {};
    params.no_alloc = true;
    return guarded<gguf_context *>(nullptr, [&] { return gguf_init_from_file(path, params); });
}

int32_t shim_matches(const char *pattern, const char *name) {
    return guarded<int32_t>(SHIM_THREW, [&] { return int32_t(std::regex_search(name, std::regex(pattern))); });
}

void shim_threadpool_restrict(ggml_threadpool_params *params) {
    guarded(false, [&] {
        std::thread(keep_what_is_granted, params).join();
        return true;
    });
}

ggml_threadpool_t shim_threadpool_new(ggml_threadpool_params params) {
    auto create = cpu_function<ggml_threadpool_t (*)(ggml_threadpool_params *)>("ggml_threadpool_new");
    return create ? create(&params) : nullptr;
}

void shim_threadpool_free(ggml_threadpool_t pool) {
    cpu_function<void (*)(ggml_threadpool_t)>("ggml_threadpool_free")(pool);
}

llama_context *shim_context_new(llama_model *model, llama_context_params params) {
    return guarded<llama_context *>(nullptr, [&] { return llama_init_from_model(model, params); });
}

int32_t shim_tokenize(const llama_vocab *vocab, const char *text, int32_t len, llama_token *out, int32_t cap,
                      bool add_special, bool parse_special) {
    return guarded<int32_t>(INT32_MIN, [&] {
        return llama_tokenize(vocab, len ? text : "", len, out, cap, add_special, parse_special);
    });
}

int32_t shim_piece(const llama_vocab *vocab, llama_token token, char *out, int32_t cap) {
    return guarded<int32_t>(0, [&] { return llama_token_to_piece(vocab, token, out, cap, 0, true); });
}

llama_batch_ext *shim_batch_new(llama_context *ctx) {
    return guarded<llama_batch_ext *>(nullptr, [&] { return llama_batch_ext_init(ctx); });
}

int32_t shim_process(llama_context *ctx, llama_process_type type, llama_batch_ext *batch, const shim_entry *entries,
                     int32_t n, shim_row_kind kind, const float *rows, size_t width) {
    return guarded<int32_t>(SHIM_THREW, [&] {
        llama_batch_ext_clear(batch);
        for (int32_t i = 0; i < n; i++) {
            const shim_entry &entry = entries[i];
            int32_t index = entry.token == LLAMA_TOKEN_NULL ? llama_batch_ext_add(batch, entry.seq)
                                                            : llama_batch_ext_add_token(batch, entry.seq, entry.token);
            auto set_row = kind == SHIM_STATE_ROWS ? llama_batch_ext_set_embd_state : llama_batch_ext_set_embd_token;
            if (index != i || (kind != SHIM_NO_ROWS && !set_row(batch, i, {rows + i * width, 1, width}))) {
                throw std::invalid_argument("a batch refused a token");
            }
            // Under M-RoPE an entry without a token has four positions, which for text are these.
            const llama_pos positions[] = {entry.pos, entry.pos, entry.pos, 0};
            llama_batch_ext_set_pos(batch, i, positions);
            llama_batch_ext_set_output_logits(batch, i, entry.output);
        }
        int32_t status = llama_process(ctx, type, batch);
        llama_synchronize(ctx);
        return status;
    });
}

ggml_backend_buffer_t shim_buffer_alloc(ggml_backend_buffer_type_t type, size_t size) {
    return guarded<ggml_backend_buffer_t>(nullptr, [&] { return ggml_backend_buft_alloc_buffer(type, size); });
}

size_t shim_state_size(llama_context *ctx, llama_seq_id seq, llama_state_seq_flags flags) {
    return guarded<size_t>(0, [&] { return llama_state_seq_get_size_ext(ctx, seq, flags); });
}

size_t shim_state_get(llama_context *ctx, llama_seq_id seq, llama_state_seq_flags flags, uint8_t *out, size_t n) {
    return guarded<size_t>(0, [&] { return llama_state_seq_get_data_ext(ctx, out, n, seq, flags); });
}

size_t shim_state_set(llama_context *ctx, llama_seq_id seq, llama_state_seq_flags flags, const uint8_t *in, size_t n) {
    return guarded<size_t>(0, [&] { return llama_state_seq_set_data_ext(ctx, in, n, seq, flags); });
}

llama_sampler *shim_penalties(int32_t n_vocab, int32_t last_n, float repeat, float frequency, float presence) {
    return guarded<llama_sampler *>(nullptr, [&] {
        return llama_sampler_init_penalties(n_vocab, last_n, repeat, frequency, presence);
    });
}

llama_sampler *shim_dry(const llama_vocab *vocab, float multiplier, float base, int32_t allowed_length, int32_t last_n,
                        const char **breakers, size_t n_breakers) {
    return guarded<llama_sampler *>(nullptr, [&] {
        return llama_sampler_init_dry(vocab, multiplier, base, allowed_length, last_n, breakers, n_breakers);
    });
}

llama_sampler *shim_grammar(const llama_vocab *vocab, const char *gbnf) {
    return guarded<llama_sampler *>(nullptr, [&] { return llama_sampler_init_grammar(vocab, gbnf, "root"); });
}

bool shim_apply(llama_sampler *sampler, llama_token_data *candidates, size_t n) {
    return guarded(false, [&] {
        llama_token_data_array array = {candidates, n, -1, false};
        llama_sampler_apply(sampler, &array);
        return true;
    });
}

bool shim_accept(llama_sampler *sampler, const llama_token *tokens, size_t n) {
    return guarded(false, [&] {
        for (size_t i = 0; i < n; i++) {
            llama_sampler_accept(sampler, tokens[i]);
        }
        return true;
    });
}

llama_token shim_pick(llama_sampler *chain, int32_t first, llama_token_data *candidates, size_t n, bool sorted) {
    return guarded<llama_token>(SHIM_THREW, [&] {
        llama_token_data_array array = {candidates, n, -1, sorted};
        for (int32_t i = first; i < llama_sampler_chain_n(chain); i++) {
            llama_sampler_apply(llama_sampler_chain_get(chain, i), &array);
        }
        bool picked = array.selected >= 0 && size_t(array.selected) < array.size;
        llama_token token = picked ? array.data[array.selected].id : LLAMA_TOKEN_NULL;
        // Leave those that the samplers kept at the front, and mark their end.
        if (array.data != candidates) {
            std::memmove(candidates, array.data, array.size * sizeof *candidates);
        }
        if (array.size < n) {
            candidates[array.size].id = LLAMA_TOKEN_NULL;
        }
        return token;
    });
}
