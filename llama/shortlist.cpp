#include "shortlist.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

namespace {

constexpr int32_t block = SHORTLIST_BLOCK, lanes = 4;

// Four lanes are what every CPU has, and already faster than memory.
using floats = float __attribute__((vector_size(lanes * sizeof(float))));
using bits = uint32_t __attribute__((vector_size(lanes * sizeof(float))));

floats load(const float *values) {
    floats loaded;
    std::memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

floats larger(floats a, floats b) { return a > b ? a : b; }

// For x up to 0, to about six digits.
floats exponential(floats x) {
    constexpr float log2e = 1.44269504f, ln2 = 0.693147181f, lowest = -80;
    // Adding this rounds to a whole number, and leaves that in the low bits.
    constexpr float rounder = 3 << 22;
    x = larger(x, floats{} + lowest);
    floats rounded = x * log2e + rounder;
    floats r = x - (rounded - rounder) * ln2;
    floats series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120)))));
    return series * floats((bits(rounded) + 127) << 23);
}

// Visits, by id, the tokens whose logit is at least floor, which visit may raise.
template <class Visit>
void each_from(const float *logits, int32_t n, const float *peaks, const float &floor, Visit visit) {
    for (int32_t start = 0; start < n; start += block) {
        if (peaks[start / block] >= floor) {
            for (int32_t id = start, end = std::min(n, start + block); id < end; id++) {
                if (logits[id] >= floor) {
                    visit(id);
                }
            }
        }
    }
}

// The sum that the engine's softmax divides by, to the bit. It adds in single precision and
// by id, so a term under 2^-25 of the sum so far changes nothing, and need not be computed.
float softmax_total(const float *logits, int32_t n, const float *peaks, float top) {
    float total = 0, floor = -INFINITY, due = 0;
    for (int32_t start = 0; start < n; start += block) {
        if (peaks[start / block] - top < floor) {
            continue;
        }
        // Gathering them first saves a branch that cannot be predicted.
        float terms[block];
        int32_t count = 0;
        for (int32_t id = start, end = std::min(n, start + block); id < end; id++) {
            terms[count] = logits[id] - top;
            count += terms[count] >= floor;
        }
        for (int32_t i = 0; i < count; i++) {
            total += expf(terms[i]);
        }
        if (total > due) {
            floor = logf(total) - 17.33f;
            due = 1.25f * total;
        }
    }
    return total;
}

} // namespace

float logits_survey(const float *logits, int32_t n, float *peaks) {
    float top = -INFINITY;
    int32_t id = 0;
    for (; id + block <= n; id += block) {
        auto pair = [&](int i) { return larger(load(logits + id + i), load(logits + id + i + lanes)); };
        floats best = larger(larger(pair(0), pair(8)), larger(pair(16), pair(24)));
        float peak = std::max(std::max(best[0], best[1]), std::max(best[2], best[3]));
        top = std::max(top, *peaks++ = peak);
    }
    if (id < n) {
        top = std::max(top, *peaks = *std::max_element(logits + id, logits + n));
    }
    return top;
}

float logits_log_total(const float *logits, int32_t n, const float *peaks, float top) {
    // A million tokens this far down add up to less than the result's last bit.
    const float floor = top - 30;
    double total = 0;
    int32_t id = 0;
    for (; id + block <= n; id += block) {
        if (*peaks++ >= floor) {
            floats sum = {};
            for (int32_t i = 0; i < block; i += lanes) {
                sum += exponential(load(logits + id + i) - top);
            }
            total += sum[0] + sum[1] + sum[2] + sum[3];
        }
    }
    for (; id < n; id++) {
        total += expf(logits[id] - top);
    }
    return top + float(std::log(total));
}

int32_t shortlist_from(const float *logits, int32_t n, const float *peaks, float floor, llama_token_data *out) {
    int32_t count = 0;
    each_from(logits, n, peaks, floor, [&](int32_t id) { out[count++] = {id, logits[id], 0}; });
    return count;
}

int32_t shortlist_top_k(const float *logits, int32_t n, const float *peaks, int32_t k, float *heap,
                        llama_token_data *out) {
    constexpr std::greater<float> worst_first;
    int32_t count = 0;
    for (; count < k; count++) {
        out[count] = {count, heap[count] = logits[count], 0};
    }
    std::make_heap(heap, heap + k, worst_first);
    float floor = heap[0];
    each_from(logits, n, peaks, floor, [&](int32_t id) {
        if (id >= k && logits[id] > floor) {
            std::pop_heap(heap, heap + k, worst_first);
            out[count++] = {id, heap[k - 1] = logits[id], 0};
            std::push_heap(heap, heap + k, worst_first);
            floor = heap[0];
        }
    });
    return count;
}

int32_t shortlist_min_p(const float *logits, int32_t n, const float *peaks, float top, float p, int32_t min_keep,
                        llama_token_data *out) {
    int32_t count = shortlist_from(logits, n, peaks, top + logf(p), out);
    return count >= min_keep ? count : 0;
}

int32_t shortlist_top_p(const float *logits, int32_t n, const float *peaks, float top, float p, int32_t min_keep,
                        llama_token_data *out) {
    const float total = softmax_total(logits, n, peaks, top);
    auto best_first = [](const llama_token_data &a, const llama_token_data &b) { return a.logit > b.logit; };
    float kept = 0, ceiling = INFINITY;
    int32_t count = 0;
    // Sorts one band of logits after another, until they have the probability that is wanted.
    for (float depth = 3; depth < 20; depth += 2) {
        const float floor = top - depth;
        int32_t end = count;
        each_from(logits, n, peaks, floor, [&](int32_t id) {
            if (logits[id] < ceiling) {
                out[end++] = {id, logits[id], 0};
            }
        });
        std::sort(out + count, out + end, best_first);
        for (ceiling = floor; count < end;) {
            // Only the engine knows in which order it leaves equal logits.
            if (count + 1 < end && out[count].logit == out[count + 1].logit) {
                return 0;
            }
            kept += out[count].p = expf(out[count].logit - top) / total;
            if (++count >= min_keep && kept >= p) {
                return count;
            }
        }
    }
    return 0;
}
