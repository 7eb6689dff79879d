// Moving short rows, where a call to memcpy would cost more than the move.
#pragma once

#include "vec.hpp"

namespace tinyml {

// Pieces of a fixed size, the last overlapping the one before, so nothing outside is touched.
template <int Piece, class T>
TINYML_INLINE void copy_in_pieces(T* to, const T* from, ptrdiff_t count) {
    if (count >= Piece) {
        if constexpr (Piece == Vec<T>::lanes) {
            for (ptrdiff_t i = 0; i < count - Piece; i += Piece) store(to + i, load(from + i));
            store(to + count - Piece, load(from + count - Piece));
        } else {
            std::memcpy(to, from, sizeof(T) * Piece);
            std::memcpy(to + count - Piece, from + count - Piece, sizeof(T) * Piece);
        }
    } else if constexpr (Piece > 1) {
        copy_in_pieces<Piece / 2>(to, from, count);
    }
}

template <class T>
TINYML_INLINE void copy_row(T* to, const T* from, ptrdiff_t count) {
    copy_in_pieces<Vec<T>::lanes>(to, from, count);
}

// x - x is 0 for a finite x and NaN for any other.
template <class T>
TINYML_INLINE bool all_finite(const T* values, ptrdiff_t count) {
    typename Vec<T>::Bits seen{};
    ptrdiff_t i = 0;
    for (; i + Vec<T>::lanes <= count; i += Vec<T>::lanes)
        seen |= (load(values + i) - load(values + i)).bits();
    T total = sum(Vec<T>::from_bits(seen));
    for (; i < count; i++) total += values[i] - values[i];
    return total == 0;
}

template <class T>
TINYML_INLINE void prefetch_row([[maybe_unused]] const T* row, [[maybe_unused]] ptrdiff_t count) {
#ifndef TINYML_ONE_LANE
    for (ptrdiff_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(row + i);
#endif
}

}  // namespace tinyml
