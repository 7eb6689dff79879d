# Preconditioned L-BFGS. Just after the preconditioner is refreshed, its step is Newton's.

cpdef enum Outcome:
    CONVERGED
    OUT_OF_STEPS
    STALLED  # No step along the direction lowers the objective.
    BELOW_FLOOR

cdef enum:
    MEMORY = 12


cdef inline double change_in(
    double before, double after, double slope_before, double slope_after, double noise
) noexcept nogil:
    """after - before. Where rounding hides it, the slopes at both ends of the step still tell."""
    if fabs(after - before) <= noise * before:
        return (slope_before + slope_after) / 2
    return after - before


cdef class History:
    """The last steps s, with the change y in the gradient over each, and M⁻¹y."""

    cdef Py_ssize_t size, count
    cdef Buffer vectors
    cdef double[MEMORY] curvatures  # s·y
    cdef double stretch  # Corrects the scale of M⁻¹.

    def __cinit__(self, Py_ssize_t size):
        self.size, self.vectors, self.stretch = size, Buffer(3 * MEMORY * size, 8), 1

    cdef inline double* slot(self, Py_ssize_t index) noexcept nogil:
        return <double*>self.vectors.data + index % MEMORY * 3 * self.size

    cdef void forget(self) noexcept nogil:
        self.count, self.stretch = 0, 1

    cdef void remember(
        self, const double* step, const double* gradient, const double* old_gradient,
        const double* solved, const double* old_solved,
    ) noexcept nogil:
        cdef Py_ssize_t n = self.size
        cdef double* s = self.slot(self.count)
        memcpy(s, step, n * sizeof(double))
        set_sum(s + n, gradient, -1, old_gradient, n)
        set_sum(s + 2 * n, solved, -1, old_solved, n)
        cdef double curvature = dot(s, s + n, n), estimate = dot(s + n, s + 2 * n, n)
        if curvature > 0 and estimate > 0:
            self.curvatures[self.count % MEMORY], self.stretch = curvature, curvature / estimate
            self.count += 1
        else:
            self.forget()

    cdef void direction(
        self, double* step, const double* gradient, const double* solved, double* rest
    ) noexcept nogil:
        """The two-loop recursion. Keeping M⁻¹y spares it a solve. `rest` is scratch."""
        cdef Py_ssize_t i, n = self.size, oldest = max(0, self.count - MEMORY)
        cdef double[MEMORY] shares
        cdef double* s
        set_scaled(rest, -1, gradient, n)
        set_scaled(step, -self.stretch, solved, n)
        for i in reversed(range(oldest, self.count)):
            s = self.slot(i)
            shares[i % MEMORY] = dot(s, rest, n) / self.curvatures[i % MEMORY]
            add_scaled(rest, -shares[i % MEMORY], s + n, n)
            add_scaled(step, -shares[i % MEMORY] * self.stretch, s + 2 * n, n)
        for i in range(oldest, self.count):
            s = self.slot(i)
            add_scaled(
                step, shares[i % MEMORY] - dot(s + n, step, n) / self.curvatures[i % MEMORY], s, n)


def minimise(
    Objective objective not None, Preconditioner preconditioner not None, point, double tol,
    Py_ssize_t max_iter, double floor,
):
    """Moves `point` until the next step would gain less than the share `tol` of the objective.

    Returns the Outcome, the number of steps, and the last step.
    """
    cdef Py_ssize_t iteration, attempt, n = objective.classes * objective.columns
    cdef double* x = objective.checked(point)
    gradient, new_gradient, solved, old_solved, step_array, trial_array = [
        zeros(objective.classes, objective.columns) for _ in range(6)]
    cdef double* step = doubles(step_array)
    cdef double* trial = doubles(trial_array)
    cdef History history = History(n)
    cdef double value = objective.evaluate(x, doubles(gradient)), new_value = 0, slope, new_slope
    cdef double change, length, spent = INFINITY, refreshed_at = INFINITY, old_slope = -INFINITY
    slope = 0
    for iteration in range(max_iter + 1):
        if value < floor:
            return BELOW_FLOOR, iteration, step_array
        if spent >= preconditioner.work and (
                refreshed_at > 1.02 * value or (history.count > 2 and slope < 0.2 * old_slope)):
            preconditioner.refresh(objective)
            preconditioner.solve(gradient, solved)
            history.forget()
            spent, refreshed_at = 0, value
        else:
            solved, old_solved = old_solved, solved
            preconditioner.solve(gradient, solved)
            history.remember(step, doubles(gradient), doubles(new_gradient), doubles(solved),
                             doubles(old_solved))
        history.direction(step, doubles(gradient), doubles(solved), trial)
        old_slope, slope = slope, dot(step, doubles(gradient), n)
        if -slope <= 2 * tol * value:
            return CONVERGED, iteration, step_array
        if iteration == max_iter:
            break
        for attempt in range(40):
            set_sum(trial, x, 1, step, n)
            new_value = objective.evaluate(trial, doubles(new_gradient))
            spent += objective.work
            new_slope = dot(step, doubles(new_gradient), n)
            change = change_in(value, new_value, slope, new_slope, objective.noise)
            if change <= 1e-4 * slope:
                break
            length = slope / (2 * (slope - change))
            length = min(length, 0.5) if length > 0.1 else 0.1
            set_scaled(step, length, step, n)
            slope *= length
        else:
            return STALLED, iteration, step_array
        memcpy(x, trial, n * sizeof(double))
        value, gradient, new_gradient = new_value, new_gradient, gradient
    return OUT_OF_STEPS, max_iter, step_array
