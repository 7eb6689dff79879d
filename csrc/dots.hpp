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

// Adds the lanes that lie `Distance` apart. Lanes without that bit get a's sums, and the others b's.
template <int Distance, class T, std::size_t... Lane>
TINYML_INLINE Vec<T> halve_both(Vec<T> a, Vec<T> b, std::index_sequence<Lane...>) {
    constexpr std::size_t lanes = Vec<T>::lanes;
    return shuffle<(Lane & Distance ? lanes + Lane - Distance : Lane)...>(a, b) +
           shuffle<(Lane & Distance ? lanes + Lane : Lane + Distance)...>(a, b);
}

// The bits of `sum` for each of `Count` vectors, a power of two, in a third of the operations.
// The sum of x[i] lies in lane i · lanes / Count.
template <int Count, class T, int Distance = Vec<T>::lanes / 2>
TINYML_INLINE Vec<T> sum_each(const Vec<T>* x) {
    if constexpr (Distance == 0) {
        return x[0];
    } else {
        constexpr int left = (Count + 1) / 2;
        Vec<T> halved[left];
        TINYML_UNROLL
        for (int i = 0; i < left; i++)
            halved[i] = halve_both<Distance>(x[i], x[i + Count / 2], std::make_index_sequence<Vec<T>::lanes>());
        return sum_each<left, T, Distance / 2>(halved);
    }
}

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
    constexpr int lanes = Vec<T>::lanes, together = Columns < lanes ? Columns : lanes;
    TINYML_UNROLL
    for (int r = 0; r < Rows; r++) {
        TINYML_UNROLL
        for (int c = 0; c < Columns; c += together) {
            T totals[lanes];
            store(totals, sum_each<together>(&sums[r][c]));
            Total* out = p.out + (row + r) * p.out_stride + column + c;
            for (int i = 0; i < together; i++) out[i] += p.factor * Total(totals[i * (lanes / together)]);
        }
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
