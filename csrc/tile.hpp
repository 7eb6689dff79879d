// The register tile: a few rows by a few vectors of a matrix product, summed in registers.
#pragma once

#include "vec.hpp"

namespace tinyml {

// A matrix read one number at a time, so any strides will do. Strides count elements.
template <class T>
struct Strided {
    const T* data;
    ptrdiff_t row_stride, column_stride;
};

// A matrix read a vector at a time, as panels that are two vectors wide. A packed matrix keeps
// each panel contiguous; a row-major one is panels too, with a long row stride.
template <class T>
struct Panels {
    static constexpr ptrdiff_t width = 2 * Vec<T>::lanes;
    const T* data;
    ptrdiff_t row_stride, panel_stride;
};

// left·right, where left has `depth` columns.
template <class T>
struct Term {
    Strided<T> left;
    Panels<T> right;
    ptrdiff_t depth;
};

// out = start + the terms. A null `start` is zero, and one with stride 0 is a bias.
template <class T>
struct Product {
    T* out;
    ptrdiff_t out_stride;
    const T* start;
    ptrdiff_t start_stride;
    const Term<T>* terms;
    int term_count;

    static constexpr int lanes = Vec<T>::lanes;
};

// The arithmetic of floats. integers.hpp has that of quantised weights.
struct Reals {
    template <class T>
    static TINYML_INLINE Vec<T> multiply_add(Vec<T> sums, const T* left, const T* right) {
        return splat(*left) * load(right) + sums;
    }
};

// The tile's loop. `left` and `right` have the strides of a Strided and of Panels.
// Every element is summed in order of depth, so its bits do not depend on the tile's shape.
template <class Arithmetic, int Rows, int Vectors, class Sum, class Left, class Right>
TINYML_INLINE void accumulate(Sum (&sums)[Rows][Vectors], const Left* left,
                              ptrdiff_t left_row_stride, ptrdiff_t left_column_stride,
                              const Right* right, ptrdiff_t right_row_stride,
                              ptrdiff_t panel_stride, ptrdiff_t depth) {
    for (; depth > 0; depth--) {
        // The shorter side stays in registers while the longer one streams past.
        constexpr bool wide = Vectors > Rows;
        TINYML_UNROLL
        for (int outer = 0; outer < (wide ? Vectors : Rows); outer++) {
            if (Rows * Vectors == accumulators && outer > 0 && outer % 2 == 0) hold_back_loads();
            TINYML_UNROLL
            for (int inner = 0; inner < (wide ? Rows : Vectors); inner++) {
                const int r = wide ? inner : outer, v = wide ? outer : inner;
                sums[r][v] = Arithmetic::multiply_add(sums[r][v], left + r * left_row_stride,
                                                      right + v / 2 * panel_stride + v % 2 * Sum::lanes);
            }
        }
        left += left_column_stride;
        right += right_row_stride;
    }
}

template <int Rows, int Vectors, class T>
TINYML_INLINE void tile(const Product<T>& p, ptrdiff_t row, ptrdiff_t panel) {
    constexpr int lanes = Vec<T>::lanes;
    const ptrdiff_t column = panel * Panels<T>::width;

    Vec<T> sums[Rows][Vectors];
    if (p.start) {
        const T* start = p.start + row * p.start_stride + column;
        TINYML_UNROLL
        for (int r = 0; r < Rows; r++) {
            TINYML_UNROLL
            for (int v = 0; v < Vectors; v++) sums[r][v] = load(start + r * p.start_stride + v * lanes);
        }
    } else {
        TINYML_UNROLL
        for (int r = 0; r < Rows; r++) {
            TINYML_UNROLL
            for (int v = 0; v < Vectors; v++) sums[r][v] = splat(T(0));
        }
    }

    for (const Term<T>* term = p.terms; term != p.terms + p.term_count; term++) {
        const Strided<T> a = term->left;
        const Panels<T> b = term->right;
        accumulate<Reals>(sums, a.data + row * a.row_stride, a.row_stride, a.column_stride,
                          b.data + panel * b.panel_stride, b.row_stride, b.panel_stride, term->depth);
    }

    T* out = p.out + row * p.out_stride + column;
    TINYML_UNROLL
    for (int r = 0; r < Rows; r++) {
        TINYML_UNROLL
        for (int v = 0; v < Vectors; v++) store(out + r * p.out_stride + v * lanes, sums[r][v]);
    }
}

}  // namespace tinyml
