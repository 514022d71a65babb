#include "shortlist.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

namespace {

constexpr int32_t block = SHORTLIST_BLOCK, lanes = 4;

// Top-p sorts logits in bands of this width, and leaves it to the engine to go deeper than the last.
constexpr float band = 2, deepest_band = 20;

// Every CPU has four lanes, and with them the survey keeps up with memory.
using floats = float __attribute__((vector_size(lanes * sizeof(float))));

floats load(const float *values) {
    floats loaded;
    std::memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

template <class To, class From> To as(From bits) {
    To same;
    std::memcpy(&same, &bits, sizeof same);
    return same;
}

floats larger(floats a, floats b) { return a > b ? a : b; }

// For x up to 0, to five digits or better. Unlike expf it can be vectorized.
inline float exponential(float x) {
    constexpr float log2e = 1.44269504f, ln2 = 0.693147181f;
    // Adding this rounds to a whole number, and leaves that in the low bits.
    constexpr float rounder = 3 << 22;
    // The bits of a negative number grow with its size. Bounding those takes no branch.
    constexpr uint32_t minus_80 = 0xc2a00000;
    x = as<float>(std::min(as<uint32_t>(x), minus_80));
    float rounded = x * log2e + rounder;
    float r = x - (rounded - rounder) * ln2;
    float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120)))));
    return series * as<float>((as<uint32_t>(rounded) + 127) << 23);
}

// The sum of exp(logit - top), and how far off, as a share of it, one that is added in single precision can be.
struct estimate {
    double total, error;
};

#if defined(__x86_64__) && defined(__GLIBC__)
__attribute__((target_clones("avx2", "default")))
#endif
estimate estimate_total(const float *logits, int32_t n, const float *peaks, float top) {
    // An addition errs by no more than the term, nor than this share of the sum.
    constexpr float rounding = 0x1p-24f;
    // A million tokens this far down add up to less than that.
    const float floor = top - 31;
    double sums[block] = {};
    float errors[block] = {};
    int32_t id = 0;
    for (; id + block <= n; id += block) {
        if (*peaks++ >= floor) {
            for (int32_t i = 0; i < block; i++) {
                float term = exponential(logits[id + i] - top);
                sums[i] += term;
                errors[i] += as<float>(std::min(as<int32_t>(term), as<int32_t>(rounding)));
            }
        }
    }
    estimate e = {0, 5e-5};
    for (int32_t i = 0; i < block; i++) {
        e.total += sums[i] + (id + i < n ? expf(logits[id + i] - top) : 0);
        e.error += 1.1 * errors[i];
    }
    return e;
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
    return top + float(std::log(estimate_total(logits, n, peaks, top).total));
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

int32_t shortlist_top_p(const float *logits, int32_t n, const float *peaks, float top, float p, float then_min_p,
                        int32_t min_keep, llama_token_data *out) {
    const float min_p_floor = top + logf(then_min_p);
    auto best_first = [](const llama_token_data &a, const llama_token_data &b) { return a.logit > b.logit; };
    // Sorts one band of logits after another, for as long as more are needed.
    int32_t sorted = 0;
    float ceiling = INFINITY, depth = band;
    auto has = [&](int32_t count) {
        for (; sorted < count && depth <= deepest_band; depth += band) {
            const int32_t start = sorted;
            each_from(logits, n, peaks, top - depth, [&](int32_t id) {
                if (logits[id] < ceiling) {
                    out[sorted++] = {id, logits[id], 0};
                }
            });
            std::sort(out + start, out + sorted, best_first);
            ceiling = top - depth;
        }
        return sorted >= count;
    };
    auto kept_with = [&](float total) {
        float sum = 0;
        for (int32_t i = 0; has(i + 1); i++) {
            if (out[i].logit < min_p_floor && i >= min_keep) {
                return i;
            }
            // Only the engine knows in which order it leaves equal logits.
            if (i + 1 < sorted && out[i].logit == out[i + 1].logit) {
                break;
            }
            sum += expf(out[i].logit - top) / total;
            if (sum >= p && i + 1 >= min_keep) {
                return i + 1;
            }
        }
        return 0;
    };
    // The exact total takes several times as long, and mostly makes no difference.
    const estimate e = estimate_total(logits, n, peaks, top);
    const int32_t fewest = kept_with(e.total * (1 - e.error));
    if (fewest == 0 || kept_with(e.total * (1 + e.error)) == fewest) {
        return fewest;
    }
    return kept_with(softmax_total(logits, n, peaks, top));
}
