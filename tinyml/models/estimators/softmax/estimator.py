"""SoftmaxRegression: scikit-learn's StandardScaler and LogisticRegression in one estimator."""

from __future__ import annotations

from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml._native import softmax as native
from tinyml._native.softmax import Output, predict_row
from tinyml.models.estimators.base import Classifier
from tinyml.models.estimators.features import feature_names, require_same_names
from tinyml.models.estimators.softmax import solvers
from tinyml.models.estimators.softmax.inputs import Features
from tinyml.models.estimators.softmax.problem import Problem
from tinyml.models.estimators.softmax.shares import run_shares
from tinyml.models.estimators.targets import Labels
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats, require_finite, whole_number
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import ArrayLike

    from tinyml.models.layers.network import Network

_DEFAULT_STEPS = {"auto": 1000, "gd": 100_000}
# Looking up an enum's member takes a tenth of the time of a whole prediction.
_SCORES, _PROBABILITIES, _LOG_PROBABILITIES, _BEST = map(int, Output)


class SoftmaxRegression(Classifier):
    """Multinomial logistic regression with an L2 penalty.

    It minimises C·Σ weight·cross-entropy + ½·‖W‖², with the intercepts unpenalised.

    Parameters
    ----------
    C : The inverse of the penalty's strength. `inf` is no penalty.
    standardize : Penalise the weights of z-scored features, as after a `StandardScaler`.
    solver : "auto" is a Newton-preconditioned L-BFGS, and "gd" batch gradient descent.
    fit_intercept : Fit an intercept for each class.
    class_weight : None, "balanced", or a mapping from labels to weights.
    warm_start : Start from the last fit, if that had the same classes and width.
    tol : Stop when the objective is estimated to be within this share of its minimum.
        None is 1e-8, or less where the data is so small that more steps cost next to nothing.
    max_iter : The most steps. None is 1,000 for "auto" and 100,000 for "gd".
    learning_rate : The first rate of "gd", which halves whenever a step would raise the loss.

    Attributes
    ----------
    coef_, intercept_ : In the units of X. With two classes, one row: that of the second.
    classes_, n_iter_, n_features_in_, feature_names_in_ : As in scikit-learn.
    """

    _kind = "SoftmaxRegression"

    coef_: Floats
    intercept_: Floats
    n_iter_: np.ndarray[Any, np.dtype[np.int32]]
    feature_names_in_: Labels

    def __init__(
        self,
        C: float = 1.0,
        *,
        standardize: bool = True,
        solver: str = "auto",
        fit_intercept: bool = True,
        class_weight: str | Mapping[Any, float] | None = None,
        warm_start: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
        learning_rate: float = 5.0,
    ) -> None:
        self.C = C
        self.standardize = standardize
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.learning_rate = learning_rate

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows `X` and labels `y`. A fit that fails leaves the estimator as it was."""
        max_iter = self._check_parameters()
        problem = Problem(
            Features(X),
            y,
            sample_weight,
            C=float(self.C),
            standardize=bool(self.standardize),
            fit_intercept=bool(self.fit_intercept),
            class_weight=self.class_weight,
            raw_units=self.solver == "gd",
            may_use_float32=self.solver == "auto" and self.tol is None,
        )
        start = self._warm_start(problem)
        if self.solver == "gd":
            point, steps = solvers.descend(problem, start, self.tol, max_iter, self.learning_rate)
        else:
            point, steps = solvers.minimise(problem, start, self.tol, max_iter)
        self.coef_, self.intercept_ = problem.to_raw(point)
        self.classes_, self.n_iter_ = problem.classes, np.array([steps], np.int32)
        self.n_features_in_ = self.coef_.shape[1]
        vars(self).pop("feature_names_in_", None)
        if (names := feature_names(X)) is not None:
            self.feature_names_in_ = names
        return self

    def _warm_start(self, problem: Problem) -> Floats | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef, intercept = self._coefficients()
        classes = problem.classes
        if coef.shape != (len(classes) if len(classes) > 2 else 1, len(problem.scale)):
            return None
        if not np.array_equal(getattr(self, "classes_", classes), classes):
            return None
        require_finite(coef, "coef_")
        require_finite(intercept, "intercept_")
        return problem.from_raw(coef, intercept)

    def _check_parameters(self) -> int:
        """Returns the most steps to take."""
        for name in ("C", "tol", "learning_rate"):
            value = getattr(self, name)
            if not (isinstance(value, (float, Real)) or (name, value) == ("tol", None)):
                raise TypeError(f"{name} must be a number, got {value!r}")
        for name in ("standardize", "fit_intercept", "warm_start"):
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, got {getattr(self, name)!r}")
        if not self.C > 0:
            raise ValueError(f"C must be above 0, got {self.C}")
        if self.tol is not None and not 0 <= self.tol < inf:
            raise ValueError(f"tol must be finite and not negative, got {self.tol}")
        if not 0 < self.learning_rate < inf:
            raise ValueError(f"learning_rate must be finite and above 0, got {self.learning_rate}")
        if self.solver not in ("auto", "gd"):
            raise ValueError(f"solver must be 'auto' or 'gd', got {self.solver!r}")
        if self.max_iter is None:
            return _DEFAULT_STEPS[self.solver]
        return min(whole_number(self.max_iter, "max_iter", least=0), 2**31 - 1)

    def predict(self, X: Any) -> Labels:
        """The most probable class of each row. On a tie, the lowest."""
        best = self._predict(X, _BEST)
        return np.asarray(self.classes_).take(best)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, in the order of `classes_`."""
        return self._predict(X, _PROBABILITIES)

    def predict_log_proba(self, X: Any) -> Floats:
        """Their logarithms, finite even where a probability rounds to 0."""
        return self._predict(X, _LOG_PROBABILITIES)

    def decision_function(self, X: Any) -> Floats:
        """`X @ coef_.T + intercept_`. With two classes, one number a row."""
        return self._predict(X, _SCORES)

    def _predict(self, X: Any, output: int) -> np.ndarray[Any, Any]:
        try:
            result = predict_row(X, self.coef_, self.intercept_, output)
        except AttributeError:
            result = None
        if result is not None:
            return result
        self._require_fitted()
        require_same_names(getattr(self, "feature_names_in_", None), X)
        features = Features(X)
        coef, intercept = self._coefficients()
        self._require_width(features.columns.features, coef.shape[1])
        result = native.predict(features.columns, coef, intercept, output, run_shares)
        if result is None:
            features.require_finite()
            require_finite(coef, "coef_")
            require_finite(intercept, "intercept_")
            raise ValueError("X holds numbers so large that their scores overflow")
        return result

    def _coefficients(self) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_` as kernels take them, whatever was assigned to them."""
        coef = np.ascontiguousarray(as_floats(self.coef_, "coef_", FLOAT64))
        intercept = np.ascontiguousarray(as_floats(self.intercept_, "intercept_", FLOAT64))
        if coef.ndim != 2 or intercept.shape not in (coef.shape[:1], (1,)):
            raise ValueError(
                f"coef_ and intercept_ must have shapes (k, features) and (k,), not {coef.shape} "
                f"and {intercept.shape}"
            )
        return coef, intercept if len(intercept) == len(coef) else intercept.repeat(len(coef))

    def to_network(self) -> Network:
        """A network whose output is `predict_proba`'s."""
        from tinyml.models.layers.dense import Dense
        from tinyml.models.layers.network import Network

        self._require_fitted()
        coef, intercept = self._coefficients()
        if len(coef) == 1:
            coef, intercept = np.vstack([0 * coef, coef]), np.append(0, intercept)
        return Network([Dense.from_weights(coef, intercept, "softmax")])

    def _to_fields(self) -> dict[str, Any]:
        self._require_fitted()
        coef, intercept = self._coefficients()
        # These may have been assigned, and a file that cannot be read back must not be written.
        require_finite(coef, "coef_")
        require_finite(intercept, "intercept_")
        classes = np.asarray(getattr(self, "classes_", ()))
        if classes.shape != (max(len(coef), 2),):
            raise ValueError(f"coef_ has shape {coef.shape}, but classes_ has {classes.shape}")
        if hasattr(self, "feature_names_in_") and len(self.feature_names_in_) != coef.shape[1]:
            raise ValueError(f"coef_ has shape {coef.shape}, which does not fit feature_names_in_")
        return super()._to_fields() | {
            "feature_count": coef.shape[1],
            "coef": coef,
            "intercept": intercept,
            "classes": classes,
            "iterations": int(getattr(self, "n_iter_", [0])[0]),
        }

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        model = super()._from_fields(fields)
        model.coef_ = fields.floats("coef", None, model.n_features_in_)
        model.intercept_ = fields.floats("intercept", len(model.coef_))
        model.classes_ = fields.array("classes", max(len(model.coef_), 2))
        model.n_iter_ = np.array([fields.take("iterations", int)], np.int32)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") and hasattr(self, "intercept_")
