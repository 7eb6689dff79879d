// Products whose long side is the one summed over: every row of one matrix with every row of
// another, with the vectors running along the rows.
#pragma once

#include "tile.hpp"

namespace tinyml {

template <class Total, class T>
struct Dots {
    Total* out;
    ptrdiff_t out_stride;
    Panels<T> a, b;
    ptrdiff_t panels;
    Total factor;
};

template <int Rows, int Columns, class Total, class T>
TINYML_INLINE void dot_tile(const Dots<Total, T>& p, ptrdiff_t row, ptrdiff_t column) {
    Vec<T> sums[Rows][Columns] = {};
    const T* a = p.a.data + row * p.a.row_stride;
    const T* b = p.b.data + column * p.b.row_stride;
    for (ptrdiff_t i = 0; i < 2 * p.panels; i++) {
        TINYML_UNROLL
        for (int c = 0; c < Columns; c++) {
            const Vec<T> shared = load(b + c * p.b.row_stride);
            TINYML_UNROLL
            for (int r = 0; r < Rows; r++) sums[r][c] = load(a + r * p.a.row_stride) * shared + sums[r][c];
        }
        a += i % 2 ? p.a.panel_stride - Vec<T>::lanes : Vec<T>::lanes;
        b += i % 2 ? p.b.panel_stride - Vec<T>::lanes : Vec<T>::lanes;
    }
    TINYML_UNROLL
    for (int r = 0; r < Rows; r++) {
        TINYML_UNROLL
        for (int c = 0; c < Columns; c++)
            p.out[(row + r) * p.out_stride + column + c] += p.factor * Total(sum(sums[r][c]));
    }
}

// Rows first..last against every column: tiles of this width, then narrower ones for the rest.
template <int Rows, int Columns, class Total, class T>
TINYML_NOINLINE void dot_sweep(const Dots<Total, T>& dots, ptrdiff_t first, ptrdiff_t last,
                               ptrdiff_t column, ptrdiff_t columns) {
    const Dots<Total, T> p = dots;  // A local copy cannot alias the output.
    for (; column + Columns <= columns; column += Columns)
        for (ptrdiff_t row = first; row < last; row += Rows) dot_tile<Rows, Columns>(p, row, column);
    if constexpr (Columns > 1)
        if (column < columns) dot_sweep<Rows, (Columns + 1) / 2>(dots, first, last, column, columns);
}

// out[i, j] += factor · (row i of a)·(row j of b). Rows are read up to a whole number of panels.
template <class Total, class T>
TINYML_INLINE void add_dots(Total* out, ptrdiff_t out_stride, Panels<T> a, Panels<T> b,
                            ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t length, double factor) {
    constexpr ptrdiff_t width = Panels<T>::width;
    const Dots<Total, T> p{out, out_stride, a, b, (length + width - 1) / width, Total(factor)};
    // Rows go in threes, and the last two or four in twos: a row alone waits on its loads.
    const ptrdiff_t threes = rows == 1 ? 0 : rows - (3 - rows % 3) % 3 * 2;
    if (threes > 0) dot_sweep<3, accumulators / 3>(p, 0, threes, 0, columns);
    if (rows == 1)
        dot_sweep<1, 8>(p, 0, 1, 0, columns);
    else if (threes < rows)
        dot_sweep<2, accumulators / 12 * 4>(p, threes, rows, 0, columns);
}

}  // namespace tinyml
