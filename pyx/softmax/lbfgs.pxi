# Preconditioned L-BFGS. Just after the preconditioner is refreshed, its step is Newton's.

cimport cython
from buffers cimport allocate_rows
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy
from softmax.history cimport MOST_REMEMBERED, History, clear, remember, search_direction
from softmax.vectors cimport dot, doubles, set_scaled, set_sum, zeros

cpdef enum Outcome:
    CONVERGED
    OUT_OF_STEPS
    STALLED  # No step along the direction lowers the objective.
    BELOW_FLOOR

cdef enum:
    PATIENCE = 30  # Steps lost in rounding, and tries at one step, before giving up.


cdef inline double change_in(
    double before, double after, double slope_before, double slope_after, double noise
) noexcept nogil:
    """after - before. Where rounding hides it, the slopes at both ends of the step still tell."""
    if fabs(after - before) <= noise * before or (after > before and slope_after < 0):
        return (slope_before + slope_after) / 2
    return after - before


@cython.final
cdef class LBFGS:
    """Moves `point`, in place, towards the minimum of an objective."""

    cdef readonly double value
    cdef readonly double gap  # The share of `value` that is expected to remain to be gained.
    cdef readonly Py_ssize_t steps
    cdef readonly object step  # The next one.
    cdef Objective objective
    cdef Preconditioner preconditioner
    cdef History history
    cdef list memory
    cdef Py_ssize_t size  # Of a point.
    cdef object point, trial
    cdef object gradient, other_gradient  # At `point`, and at the point before it or the trial.
    cdef object preconditioned, old_preconditioned  # M⁻¹·gradient, now and a step ago.
    cdef bint chosen  # Whether `step` is for the present point.
    cdef double slope, old_slope  # step·gradient, now and a step ago.
    # The objective's passes and value at the preconditioner's last refresh, and what that cost.
    cdef Py_ssize_t refreshed_at
    cdef double refreshed_value, refresh_work

    def __cinit__(self, Objective objective not None, point, Py_ssize_t steps=0):
        self.objective, self.point, self.steps = objective, point, steps
        self.size = objective.classes * objective.columns
        (self.step, self.trial, self.gradient, self.other_gradient, self.preconditioned,
         self.old_preconditioned) = [zeros(objective.classes, objective.columns) for _ in range(6)]
        # On wide data, a long memory would outgrow X.
        cdef Py_ssize_t room = max(1 << 18, objective.design.rows * objective.columns // 4)
        self.memory, self.history.size = [], self.size
        self.history.capacity = min(max(4, room // (3 * self.size)), MOST_REMEMBERED)
        self.history.vectors = <double*>allocate_rows(
            self.memory, 3 * self.history.capacity, self.size, sizeof(double))
        self.value = objective.evaluate(objective.checked(point), doubles(self.gradient))
        self.gap = INFINITY

    def run(self, Preconditioner preconditioner not None, double tol, Py_ssize_t max_steps,
            double floor):
        """Steps until `gap` is at most `tol`, or `value` is below `floor`. Returns an Outcome."""
        cdef Py_ssize_t lost = 0
        if preconditioner is not self.preconditioner:
            self.preconditioner, self.refreshed_value, self.chosen = preconditioner, INFINITY, False
        while self.value >= floor:
            if not self.chosen:
                self.choose_step()
                self.chosen = True
            if 0 <= self.gap <= tol:
                return CONVERGED
            if self.steps >= max_steps:
                return OUT_OF_STEPS
            lost += self.gap < 1e-4 * self.objective.rounding_error
            if lost > PATIENCE or not (self.gap > 0 and self.take_step()):
                return STALLED
            self.steps, self.chosen = self.steps + 1, False
        return BELOW_FLOOR

    cdef int choose_step(self) except -1:
        cdef bint refreshed = self.refresh_if_due()
        self.preconditioned, self.old_preconditioned = self.old_preconditioned, self.preconditioned
        self.preconditioner.solve(self.gradient, self.preconditioned)
        if refreshed:
            clear(&self.history)
        else:
            remember(&self.history, doubles(self.step), doubles(self.gradient),
                     doubles(self.other_gradient), doubles(self.preconditioned),
                     doubles(self.old_preconditioned))
        search_direction(&self.history, doubles(self.step), doubles(self.gradient),
                         doubles(self.preconditioned), doubles(self.trial))
        self.old_slope = self.slope
        self.slope = dot(doubles(self.step), doubles(self.gradient), self.size)
        self.gap = -self.slope / (2 * self.value) if self.slope else 0
        # The slower the progress, the more gains like the next are still to come.
        self.gap *= max(1.0, self.steps / 10.0)
        return 0

    cdef bint refresh_if_due(self) except -1:
        """Once the passes since the last refresh have cost about as much, if it would help."""
        cdef Py_ssize_t passes = self.objective.passes - self.refreshed_at
        cdef double paid = passes * self.objective.work / self.refresh_work, keep
        if self.refreshed_value == INFINITY:
            keep = 0
        elif paid >= 0.5 and self.refreshed_value > 1.05 * self.value:  # The Hessian has moved.
            keep = 0.15
        elif paid >= 2 and passes > 3 and self.slope < 0.25 * self.old_slope:  # Progress is slow.
            keep = 0.3
            self.preconditioner.draws *= 2
        else:
            return False
        if self.preconditioner.draws == INFINITY:  # An exact Hessian needs no smoothing.
            keep = 0
        self.preconditioner.refresh(self.objective, keep)
        self.refresh_work = self.preconditioner.work(self.objective.design.rows)
        self.refreshed_at, self.refreshed_value = self.objective.passes, self.value
        return True

    cdef bint take_step(self) except -1:
        """Shortens the step until it lowers the objective. False if nothing does."""
        cdef double* point = self.objective.checked(self.point)
        cdef double* step = doubles(self.step)
        cdef double* trial = doubles(self.trial)
        cdef double* gradient = doubles(self.other_gradient)
        cdef double value, change, length
        cdef int attempt
        for attempt in range(PATIENCE):
            set_sum(trial, point, 1, step, self.size)
            value = self.objective.evaluate(trial, gradient)
            change = change_in(self.value, value, self.slope, dot(step, gradient, self.size),
                               self.objective.rounding_error)
            if change <= 1e-4 * self.slope:
                memcpy(point, trial, self.size * sizeof(double))
                self.value = value
                self.gradient, self.other_gradient = self.other_gradient, self.gradient
                return True
            if attempt == 1:  # So long a step means that the sample missed some curvature.
                self.preconditioner.draws *= 1.5
            # To the bottom of the parabola. The objective cannot fall by more than all of itself.
            length = self.slope / (2 * (self.slope - change))
            length = min(length, 0.5) if length > 0.1 else 0.1
            length = min(length, -4 * self.value / self.slope)
            set_scaled(step, length, step, self.size)
            self.slope *= length
        return False
