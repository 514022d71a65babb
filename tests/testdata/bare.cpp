// The least that a program can do with llama.h to continue a prompt greedily, for BenchmarkBesideABareLoop.
// Arguments: the model, the folder of the backends, threads, context size, batch size and tokens to generate.
// Reads a line with a count and that many tokens. Writes each generated token on a line, and starts afresh.
#include <llama.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

int main(int, char **argv) {
    if (ggml_backend_reg_count() == 0) {
        ggml_backend_load_all_from_path(argv[2]);
    }
    llama_backend_init();
    llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = std::stoi(argv[3]);
    params.n_ctx = std::stoi(argv[4]);
    const int batch = params.n_batch = params.n_ubatch = std::stoi(argv[5]), to_generate = std::stoi(argv[6]);
    params.kv_unified = params.no_perf = true;
    llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    llama_context *context = model ? llama_init_from_model(model, params) : nullptr;
    if (!context) {
        return 1;
    }
    const llama_vocab *vocab = llama_model_get_vocab(model);
    const int vocab_size = llama_vocab_n_tokens(vocab);
    llama_batch_ext *entries = llama_batch_ext_init(context);

    for (int count; std::cin >> count; llama_memory_clear(llama_get_memory(context), false)) {
        llama_pos position = 0;
        std::vector<llama_token> input(count);
        for (llama_token &token : input) {
            std::cin >> token;
        }
        for (int generated = 0; generated < to_generate; generated++) {
            for (int at = 0, n = input.size(); at < n; at += batch) {
                llama_batch_ext_clear(entries);
                for (int i = at; i < std::min(n, at + batch); i++, position++) {
                    int index = llama_batch_ext_add_token(entries, 0, input[i]);
                    llama_batch_ext_set_pos(entries, index, &position);
                    llama_batch_ext_set_output_logits(entries, index, i == n - 1);
                }
                if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, entries) != 0) {
                    return 1;
                }
            }
            float *logits = llama_get_logits_ith(context, -1);
            llama_token best;
            while (llama_vocab_is_eog(vocab, best = std::max_element(logits, logits + vocab_size) - logits)) {
                logits[best] = -INFINITY;
            }
            std::cout << best << std::endl;
            input = {best};
        }
    }
}
