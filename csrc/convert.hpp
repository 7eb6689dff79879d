// Loads and stores that change a number's type on the way.
#pragma once

#include "vec.hpp"

namespace tinyml {

// A vector of numbers that lie `stride` apart, converted to the type that `like` points to.
template <class T, class From>
TINYML_INLINE Vec<T> gather(const T* /* like */, const From* from, ptrdiff_t stride) {
#ifdef TINYML_ONE_LANE
    return {T(*from)};
#else
    Vec<T> x{};
    TINYML_UNROLL
    for (int i = 0; i < Vec<T>::lanes; i++) x.v[i] = T(from[i * stride]);
    return x;
#endif
}

template <class To, class T>
TINYML_INLINE void store_as(To* to, Vec<T> x) {
    T lane[Vec<T>::lanes];
    store(lane, x);
    TINYML_UNROLL
    for (int i = 0; i < Vec<T>::lanes; i++) to[i] = To(lane[i]);
}

}  // namespace tinyml
