"""scikit-learn's estimator protocol. Only scikit-learn's own calls import it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml.models.estimators.exceptions import NotFittedError, compatible
from tinyml.models.estimators.routing import MetadataRequests
from tinyml.models.estimators.targets import Labels, as_labels, as_sample_weight
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields, Savable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Estimator(Savable, MetadataRequests):
    """A subclass's `__init__` stores each argument under its own name, and does nothing else.

    `fit` checks them, and sets `n_features_in_` with the rest of the fitted state.
    """

    n_features_in_: int

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        from inspect import signature

        return {name: each.default for name, each in signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments. They take effect at the next `fit`."""
        known = self._defaults()
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, default in self._defaults().items()
            if repr(getattr(self, name)) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))

    def _to_fields(self) -> dict[str, Any]:
        """What every estimator saves. A subclass adds what it has learnt."""
        self._require_fitted()
        parameters = self.get_params()
        if not hasattr(parameters.get("random_state", 0), "__index__"):
            parameters["random_state"] = None  # A generator is the caller's, not the model's.
        return {
            "parameters": parameters,
            "feature_count": getattr(self, "n_features_in_", None),
            "feature_names": getattr(self, "feature_names_in_", None),
        }

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        model = cls().set_params(**fields.take("parameters", dict))
        model.n_features_in_ = count = fields.take("feature_count", int)
        if (names := fields.take("feature_names", np.ndarray | None)) is not None:
            if names.shape != (count,):
                raise ValueError(f"there are {names.size} names for {count} features")
            vars(model)["feature_names_in_"] = names
        return model

    def _summary(self) -> dict[str, object]:
        names = getattr(self, "feature_names_in_", None)
        lines = {"model": self, "inputs": self.n_features_in_ if names is None else list(names)}
        return lines | ({"classes": list(self.classes_)} if hasattr(self, "classes_") else {})

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            message = f"this {type(self).__name__} is not fitted yet: call fit first"
            raise compatible(NotFittedError)(message)

    def _require_width(self, found: int, expected: int) -> None:
        if found != expected:
            raise ValueError(
                f"X has {found} features, but {type(self).__name__} is expecting {expected} "
                "features as input"
            )


def accuracy(y: Any, predicted: Labels, sample_weight: Any) -> float:
    truth = as_labels(y, len(predicted))
    if len(truth) and isinstance(truth[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"y has labels such as {truth[:1].tolist()}, but the classes are such as "
            f"{predicted[:1].tolist()}: text never equals a number"
        )
    right = predicted == truth
    return float(np.average(right, weights=as_sample_weight(sample_weight, len(right))))


def r2_score(truth: Floats, predicted: Floats, weights: Floats | None) -> float:
    """For two matrices, averaged over their columns."""
    error = np.average((truth - predicted) ** 2, 0, weights)
    spread = np.average((truth - np.average(truth, 0, weights)) ** 2, 0, weights)
    # A constant output scores 1 if it is predicted exactly, and 0 if not.
    unexplained = np.divide(error, spread, out=np.sign(error), where=spread > 0)
    return float(1 - unexplained.mean())


class Classifier(Estimator):
    _estimator_type = "classifier"  # What scikit-learn read before it had tags, in 1.6.

    classes_: Labels

    if TYPE_CHECKING:

        def predict(self, X: Any) -> Labels: ...

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: Any
    ) -> float:
        """The share of rows that `predict(X, **options)` gets right."""
        return accuracy(y, self.predict(X, **options), sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = self._estimator_type, ClassifierTags()
        return tags


class Regressor(Estimator):
    _estimator_type = "regressor"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = self._estimator_type, RegressorTags()
        return tags
