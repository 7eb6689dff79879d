# The primitives of csrc/, as Cython sees them.

from libc.stdint cimport uintptr_t


cdef extern from "vec.hpp" namespace "tinyml" nogil:
    cdef cppclass Vec[T]:
        Vec[T] operator+(Vec[T])
        Vec[T] operator-(Vec[T])
        Vec[T] operator*(Vec[T])
        Vec[T] operator/(Vec[T])
        Vec[T] operator+(double)
        Vec[T] operator-(double)
        Vec[T] operator*(double)
        Vec[T] operator-()

    const int VECTOR_BYTES "tinyml::Vec<float>::lanes * 4"

    Py_ssize_t lanes[T](const T*)
    Vec[T] splat[T](T value)
    Vec[T] load[T](const T* source)
    void store[T](T* target, Vec[T] x)
    Vec[T] if_less[T](Vec[T] a, Vec[T] b, Vec[T] yes, Vec[T] no)
    Vec[T] if_equal[T](Vec[T] a, Vec[T] b, Vec[T] yes, Vec[T] no)
    Vec[T] at_most[T](Vec[T] x, Vec[T] limit)
    Vec[T] at_least[T](Vec[T] x, Vec[T] limit)
    Vec[T] clamp[T](Vec[T] x, double low, double high)
    Vec[T] magnitude "tinyml::abs"[T](Vec[T] x)
    Vec[T] sqrt[T](Vec[T] x)
    T lane_sum "tinyml::sum"[T](Vec[T] x)
    T lane_max "tinyml::largest"[T](Vec[T] x)
    Vec[T] first_lanes[T](Vec[T] x, Py_ssize_t count, Vec[T] others)


cdef extern from "vecmath.hpp" namespace "tinyml" nogil:
    cdef cppclass Ratio[T]:
        Vec[T] over, under
        Ratio[T] operator*(Ratio[T])

    Vec[T] value[T](Ratio[T] ratio)
    Ratio[T] sigmoid[T](Vec[T] x)
    Ratio[T] tanh[T](Vec[T] x)
    Vec[T] exp[T](Vec[T] x)
    Vec[T] exp_of_negative[T](Vec[T] x)
    Vec[T] log[T](Vec[T] x)


cdef extern from "matmul.hpp" namespace "tinyml" nogil:
    cdef cppclass Strided[T]:
        pass

    cdef cppclass Panels[T]:
        pass

    cdef cppclass Term[T]:
        pass

    Strided[T] strided[T](const T* data, Py_ssize_t row_stride, Py_ssize_t column_stride)
    Panels[T] row_major[T](const T* data, Py_ssize_t row_stride)
    Panels[T] packed[T](const T* data, Py_ssize_t depth)
    void pack[T](T* target, Strided[T] source, Py_ssize_t depth, Py_ssize_t columns)
    void multiply[T](
        T* out, Py_ssize_t out_stride, const T* start, Py_ssize_t start_stride,
        Strided[T] left, Panels[T] right, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t columns,
        bint backwards)
    Term[T] term[T](const T* rows, Py_ssize_t stride, const T* panels, Py_ssize_t depth)
    void multiply_two[T](
        T* out, Py_ssize_t out_stride, const T* bias, Term[T] first, Term[T] second,
        Py_ssize_t rows, Py_ssize_t columns, bint backwards)


cdef extern from "dots.hpp" namespace "tinyml" nogil:
    void add_dots[Total, T](
        Total* out, Py_ssize_t out_stride, Panels[T] a, Panels[T] b,
        Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t length, double factor)


cdef extern from "convert.hpp" namespace "tinyml" nogil:
    Vec[T] gather[T, From](const T* like, const From* source, Py_ssize_t stride)
    void store_as[To, T](To* target, Vec[T] x)


cdef extern from "rows.hpp" namespace "tinyml" nogil:
    void copy_row[T](T* target, const T* source, Py_ssize_t count)
    bint all_finite[T](const T* values, Py_ssize_t count)
    void prefetch_row[T](const T* row, Py_ssize_t count)


cdef extern from "denormals.hpp" namespace "tinyml" nogil:
    ctypedef uintptr_t FloatMode
    FloatMode flush_denormals()
    void set_float_mode(FloatMode mode)


cdef inline Py_ssize_t lanes_of(Py_ssize_t itemsize) noexcept nogil:
    return lanes(<float*>NULL) if itemsize == 4 else lanes(<double*>NULL)
