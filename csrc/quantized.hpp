// Products of float rows with integer weights: rounding the rows, packing, and the tile's two ends.
#pragma once

#include <algorithm>

#include "integers.hpp"
#include "matmul.hpp"

namespace tinyml {

// The larger of two magnitudes. Compared as integers, a NaN is the largest and is not lost.
TINYML_INLINE Vec<float> larger_magnitude(Vec<float> a, Vec<float> b) {
    const Int32s first = bit_cast<Int32s>(a.v), second = bit_cast<Int32s>(b.v);
    return {bit_cast<Vec<float>::Real>(first > second ? first : second)};
}

// Rounds a row to whole numbers, so that its largest magnitude becomes `limit`, and returns that
// magnitude. The row is at least a vector long: its last vector overlaps the one before.
template <class Weight>
TINYML_INLINE float quantize_row(const Weight* /* like */, void* integers, const float* row,
                                 ptrdiff_t depth, float limit) {
    const ptrdiff_t last = depth - Sums::lanes;
    // The floor keeps `limit / largest` finite for a row of zeros.
    Vec<float> sizes = larger_magnitude(abs(load(row + last)), splat(1e-30f));
    for (ptrdiff_t k = 0; k < last; k += Sums::lanes) sizes = larger_magnitude(sizes, abs(load(row + k)));
    const float largest = combine_lanes(sizes, [](auto a, auto b) { return larger_magnitude(a, b); });

    const Vec<float> factor = splat(limit / largest);
    const auto round_from = [&](ptrdiff_t k) {
        // The clamp keeps the product out of a fused multiply-add, which would round a few numbers
        // otherwise on some CPUs. Adding 1.5·2²³ then leaves the nearest integer in the low bits.
        const Vec<float> scaled = at_most(load(row + k) * factor, splat(limit));
        const Vec<float> rounded = scaled + (1.5 * (1 << 23) + Integers<Weight>::offset);
        store_narrowed(static_cast<typename Integers<Weight>::Input*>(integers) + k,
                       bit_cast<Int32s>(rounded.v));
    };
    for (ptrdiff_t k = 0; k < last; k += Sums::lanes) round_from(k);
    round_from(last);
    return largest;
}

template <class Weight>
constexpr ptrdiff_t groups_in(const Weight* /* like */, ptrdiff_t depth) {
    return (depth + Integers<Weight>::group - 1) / Integers<Weight>::group;
}

// What `quantize_row` fills, with room for a whole last group.
template <class Weight>
constexpr ptrdiff_t quantized_row_bytes(const Weight* like, ptrdiff_t depth) {
    return groups_in(like, depth) * ptrdiff_t(sizeof(typename Integers<Weight>::Inputs));
}

// Lays out (columns × depth) weights in panels, in zeroed memory with room for whole panels and a
// depth that 4 divides. Each column's sum starts from `first_sums`, which undoes the inputs' offset.
template <class Weight>
void pack_integers(Weight* panels, std::int32_t* first_sums, const Weight* weights, ptrdiff_t depth,
                   ptrdiff_t columns) {
    constexpr ptrdiff_t width = Panels<float>::width, group = Integers<Weight>::group;
    for (ptrdiff_t j = 0; j < columns; j++, weights += depth) {
        Weight* column = panels + (j / width * groups_in(weights, depth) * width + j % width) * group;
        for (ptrdiff_t k = 0; k < depth; k++) {
            column[k / group * width * group + k % group] = weights[k];
            first_sums[j] -= Integers<Weight>::offset * weights[k];
        }
    }
}

// out = start + (rows·panels), times each row's scale and each column's. A row is summed in runs,
// which are added as floats: the shorter a run, the more of a sum's 31 bits each term can have.
template <class Weight>
struct IntegerProduct {
    float* out;
    ptrdiff_t out_stride;
    const float* start;
    ptrdiff_t start_stride;
    const typename Integers<Weight>::Inputs* rows;
    const float* row_scales;
    const typename Integers<Weight>::Weights* panels;
    const float* column_scales;
    const std::int32_t* first_sums;
    ptrdiff_t groups;  // In each row.
    ptrdiff_t run;     // In groups. Where inputs have an offset, it is the whole row.

    static constexpr int lanes = Sums::lanes;
};

template <int Rows, int Vectors, class Weight>
TINYML_INLINE void tile(const IntegerProduct<Weight>& p, ptrdiff_t row, ptrdiff_t panel) {
    constexpr ptrdiff_t lanes = Sums::lanes, width = Panels<float>::width;
    const ptrdiff_t column = panel * width;
    float* const out = p.out + row * p.out_stride + column;
    const float* start = p.start + row * p.start_stride + column;
    ptrdiff_t start_stride = p.start_stride;

    for (ptrdiff_t first = 0; first < p.groups; first += p.run) {
        Sums sums[Rows][Vectors];
        TINYML_UNROLL
        for (int v = 0; v < Vectors; v++) {
            Sums initial{};
            if (Integers<Weight>::offset) initial = load_register<Sums>(p.first_sums + column + v * lanes);
            TINYML_UNROLL
            for (int r = 0; r < Rows; r++) sums[r][v] = initial;
        }
        accumulate<Integers<Weight>>(sums, p.rows + row * p.groups + first, p.groups, 1,
                                     p.panels + column * p.groups + first * width, width,
                                     p.groups * width, std::min(p.run, p.groups - first));
        TINYML_UNROLL
        for (int r = 0; r < Rows; r++) {
            const Vec<float> row_scale = splat(p.row_scales[row + r]);
            TINYML_UNROLL
            for (int v = 0; v < Vectors; v++) {
                const Vec<float> sum{convert_lanes<Vec<float>::Real>(sums[r][v].v)};
                const Vec<float> scale = load(p.column_scales + column + v * lanes) * row_scale;
                store(out + r * p.out_stride + v * lanes,
                      sum * scale + load(start + r * start_stride + v * lanes));
            }
        }
        start = out;
        start_stride = p.out_stride;
    }
}

// For columns `first` to `end`, where a panel starts at `first`. `integers` is from `quantize_row`.
template <class Weight>
TINYML_INLINE void multiply_integers(float* out, ptrdiff_t out_stride, const float* start,
                                     ptrdiff_t start_stride, const void* integers,
                                     const float* row_scales, const Weight* panels,
                                     const float* column_scales, const std::int32_t* first_sums,
                                     ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t run,
                                     ptrdiff_t first, ptrdiff_t end, bool backwards) {
    using Inputs = typename Integers<Weight>::Inputs;
    using Weights = typename Integers<Weight>::Weights;
    const ptrdiff_t groups = groups_in(panels, depth);
    cover(IntegerProduct<Weight>{out + first, out_stride, start + first, start_stride,
                                 static_cast<const Inputs*>(integers), row_scales,
                                 reinterpret_cast<const Weights*>(panels) + first * groups,
                                 column_scales + first, first_sums + first, groups,
                                 groups_in(panels, run)},
          rows, end - first, backwards);
}

}  // namespace tinyml
