// Matrix products that fit the caches: packing, and the loops that cover a product with tiles.
#pragma once

#include "tile.hpp"

namespace tinyml {

constexpr int tallest_tile = 6;

// A short tile is wider, to keep enough independent sums in flight.
constexpr int widest_tile(int rows) { return accumulators / rows >= 8 ? 8 : accumulators / rows / 2 * 2; }

// Tiles of one width, for every row. Rows are shared evenly: 4 + 4 beats 6 + 2.
template <int Rows, int Vectors, class AnyProduct>
TINYML_INLINE void strip(const AnyProduct& p, ptrdiff_t rows, ptrdiff_t tall, ptrdiff_t panel) {
    ptrdiff_t row = 0;
    for (; tall > 0; tall--, row += Rows) tile<Rows, Vectors>(p, row, panel);
    if constexpr (Rows > 3)
        for (; row < rows; row += Rows - 1) tile<Rows - 1, Vectors>(p, row, panel);
}

// Strips of the widest tile from vector `first` on, then narrower ones for what is left.
template <int Rows, int Vectors, class AnyProduct>
TINYML_NOINLINE void sweep(const AnyProduct& product, ptrdiff_t rows, ptrdiff_t tall,
                           ptrdiff_t first, ptrdiff_t vectors, bool backwards) {
    const AnyProduct p = product;  // A local copy cannot alias the output.
    const ptrdiff_t strips = (vectors - first) / Vectors, rest = first + strips * Vectors;
    for (ptrdiff_t i = 0; i < strips; i++)
        strip<Rows, Vectors>(p, rows, tall, (first + (backwards ? strips - 1 - i : i) * Vectors) / 2);
    if constexpr (Vectors > 1)
        if (rest < vectors)
            sweep<Rows, (Vectors > 2 ? Vectors - 2 : 1)>(product, rows, tall, rest, vectors, backwards);
}

template <int Rows, class AnyProduct>
TINYML_INLINE void sweep_with_height(const AnyProduct& p, ptrdiff_t rows, ptrdiff_t tiles,
                                     ptrdiff_t vectors, bool backwards) {
    const ptrdiff_t tall = rows - tiles * (Rows - 1);
    if (tall > 0)
        sweep<Rows, widest_tile(Rows)>(p, rows, tall, 0, vectors, backwards);
    else if constexpr (Rows > 1)
        sweep_with_height<Rows - 1>(p, rows, tiles, vectors, backwards);
}

// Rows of out, start and each right are touched up to a whole number of vectors.
// A caller that alternates `backwards` finds the last panels of one call in cache for the next.
template <class AnyProduct>
TINYML_INLINE void cover(const AnyProduct& p, ptrdiff_t rows, ptrdiff_t columns, bool backwards) {
    const ptrdiff_t tiles = (rows + tallest_tile - 1) / tallest_tile;
    const ptrdiff_t vectors = (columns + AnyProduct::lanes - 1) / AnyProduct::lanes;
    sweep_with_height<tallest_tile>(p, rows, tiles, vectors, backwards);
}

// out = start + left·right, for a (rows × depth) left and a (depth × columns) right.
template <class T>
TINYML_INLINE void multiply(T* out, ptrdiff_t out_stride, const T* start, ptrdiff_t start_stride,
                            Strided<T> left, Panels<T> right, ptrdiff_t rows, ptrdiff_t depth,
                            ptrdiff_t columns, bool backwards = false) {
    const Term<T> term{left, right, depth};
    cover(Product<T>{out, out_stride, start, start_stride, &term, 1}, rows, columns, backwards);
}

// The same bits as two calls to multiply, without storing and reloading the sums between them.
template <class T>
TINYML_INLINE void multiply_two(T* out, ptrdiff_t out_stride, const T* bias, Term<T> first,
                                Term<T> second, ptrdiff_t rows, ptrdiff_t columns, bool backwards) {
    const Term<T> terms[] = {first, second};
    cover(Product<T>{out, out_stride, bias, 0, terms, 2}, rows, columns, backwards);
}

// Rows of numbers times a packed matrix.
template <class T>
TINYML_INLINE Term<T> term(const T* rows, ptrdiff_t stride, const T* panels, ptrdiff_t depth) {
    return {{rows, stride, 1}, {panels, Panels<T>::width, depth * Panels<T>::width}, depth};
}

template <class T>
TINYML_INLINE Strided<T> strided(const T* data, ptrdiff_t row_stride, ptrdiff_t column_stride) {
    return {data, row_stride, column_stride};
}

template <class T>
TINYML_INLINE Panels<T> row_major(const T* data, ptrdiff_t row_stride) {
    return {data, row_stride, Panels<T>::width};
}

template <class T>
TINYML_INLINE Panels<T> packed(const T* data, ptrdiff_t depth) {
    return {data, Panels<T>::width, depth * Panels<T>::width};
}

// Lays out a (depth × columns) matrix for `packed`, filling its last panel with zeros.
template <class T>
void pack(T* to, Strided<T> from, ptrdiff_t depth, ptrdiff_t columns) {
    constexpr ptrdiff_t width = Panels<T>::width;
    for (ptrdiff_t first = 0; first < columns; first += width) {
        const ptrdiff_t real = columns - first < width ? columns - first : width;
        for (ptrdiff_t k = 0; k < depth; k++, to += width) {
            const T* row = from.data + k * from.row_stride + first * from.column_stride;
            if (real == width && from.column_stride == 1)
                std::memcpy(to, row, sizeof(T) * width);
            else
                for (ptrdiff_t j = 0; j < width; j++) to[j] = j < real ? row[j * from.column_stride] : 0;
        }
    }
}

}  // namespace tinyml
