"""One model for each room, trained through joblib, so on this machine's cores or on a cluster."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Self, TypeVar

from tinyml.readings.names import category_key
from tinyml.readings.report import Report, collected_cautions, count, listed, quoted
from tinyml.runtime.extras import MissingExtraError, needs
from tinyml.runtime.model_file.fields import Fields, Savable
from tinyml.runtime.warning import warn

Result = TypeVar("Result")


class FleetWarning(UserWarning):
    """Some rooms failed, and the others went on."""


class Fleet(dict[Any, Any], Savable):
    """The fitted models by name. `errors` says, by name, why each other one failed.

    `by` is the column that holds the names, if they came from `tinyml forecast --by`.
    """

    _kind = "Fleet"

    def __init__(
        self, models: Any = (), errors: Mapping[Any, str] | None = None, by: str | None = None
    ) -> None:
        super().__init__(models)
        self.errors, self.by = dict(errors or {}), by

    def __missing__(self, name: Any) -> Any:
        raise KeyError(
            f"{name} was not fitted: {self.errors[name]}" if name in self.errors else name
        )

    def predict(self, histories: Mapping[Any, Any], future: Any = None) -> dict[Any, Any]:
        """Each room's forecast, by name. `future` is one plan for all, or a dict of plans by name.

        Names are matched in any letter case. A room that fails is named in a warning and left out.
        """
        plans = matching(histories, future) if isinstance(future, Mapping) else {}

        def forecast(model: Any, name: Any) -> Any:
            plan = plans.get(name) if plans else future
            return model.predict(histories[name], *([] if plan is None else [plan]))

        return self._each_room(histories, forecast)

    def backtest(self, logs: Mapping[Any, Any], **options: Any) -> dict[Any, Any]:
        """Each room's backtest, by name. Rooms are matched and left out as in `predict`."""
        return self._each_room(logs, lambda model, name: model.backtest(logs[name], **options))

    def _each_room(
        self, data: Mapping[Any, Any], task: Callable[[Any, Any], Any]
    ) -> dict[Any, Any]:
        _require_mapping(data)
        models, results, errors, report = matching(data, self), {}, [], Report()
        for name in data:
            with collected_cautions() as cautions:
                try:
                    if name not in models:
                        raise ValueError("the fleet has no model of this name")
                    results[name] = task(models[name], name)
                except ValueError as error:
                    errors.append(f"{quoted(name)}: {error}")
            for caution in cautions:
                report.about(quoted(name)).caution(caution)
        report.warn()
        if errors and not results:
            raise ValueError(f"no room succeeded; {errors[0]}")
        if errors:
            warn("\n".join(f"left out {error}" for error in errors), FleetWarning)
        return results

    def _to_fields(self) -> dict[str, Any]:
        return {"models": dict(self), "errors": self.errors, "by": self.by}

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        models = fields.take("models", dict)
        if not all(isinstance(model, Savable) for model in models.values()):
            raise ValueError("a fleet holds only models")
        return cls(models, fields.take("errors", dict), fields.take("by", str | None))

    def _summary(self) -> dict[str, object]:
        lines = {"model": f"a fleet of {count(len(self), 'model')}", "names": listed(self, 20)}
        return {**lines, "by": self.by or "none", "failed": listed(self.errors, 20) or "none"}


def fit_many(model: Any, data: Mapping[Any, Any], *, n_jobs: int | None = None) -> Fleet:
    """Fit a copy of `model` to each item of `data`: a log, a log's path, or a tuple such as (X, y).

    The result is a dict of the fitted models. An item that fails is named in a warning and in the
    result's `errors`, and the others go on. `n_jobs` is that of `joblib.parallel_config`, or else
    all cores; the backend is always the one configured there.
    """
    if not hasattr(model, "fit") or isinstance(model, type):
        raise TypeError(f"model must be a forecaster or an estimator, not {model!r}")
    _require_mapping(data)
    models, errors = for_each(partial(_fit_copy, model), data, n_jobs)
    if errors:
        reasons = [f"{quoted(name)}: {error}" for name, error in errors.items()][:10]
        summary = f"{len(errors):,} of {len(data):,} could not be fitted; see the result's errors"
        warn("\n".join([summary, *reasons]), FleetWarning)
    return Fleet(models, errors)


def matching(names: Iterable[Any], items: Mapping[Any, Any]) -> dict[Any, Any]:
    """The items that `names` mean, under those names. Failing an exact match, case is ignored."""
    by_key = {category_key(str(name)): item for name, item in items.items()}
    found = {n: items[n] if n in items else by_key.get(category_key(str(n))) for n in names}
    return {name: item for name, item in found.items() if item is not None}


def _require_mapping(data: Any) -> None:
    if not isinstance(data, Mapping):
        raise TypeError(
            f"data must be a dict with an item for each name, not {type(data).__name__}"
        )


def _fit_copy(model: Any, data: Any) -> Any:
    copy = deepcopy(model)
    copy.fit(*data) if isinstance(data, tuple) else copy.fit(data)
    return copy


def for_each(
    task: Callable[[Any], Result],
    data: Mapping[Any, Any],
    n_jobs: int | None = None,
    advance: Callable[[float], object] | None = None,
) -> tuple[dict[Any, Result], dict[Any, str]]:
    """The results of `task` by name, and the errors by name."""
    with needs("fleet"):
        import joblib

    backend, configured = joblib.parallel.get_active_backend()
    parallel = joblib.Parallel(
        n_jobs or configured or -1,
        return_as="generator" if backend.supports_return_generator else "list",
    )
    outcomes = parallel(joblib.delayed(_attempt)(task, item) for item in data.values())
    results, errors = {}, {}
    for name, (result, error) in zip(data, outcomes, strict=True):
        if error is None:
            results[name] = result
        else:
            errors[name] = error
        if advance:
            advance(1)
    return results, errors


def _attempt(task: Callable[[Any], Any], item: Any) -> tuple[Any, str | None]:
    """A result or an error, as text since not every exception can travel between processes."""
    try:
        return task(item), None
    except MissingExtraError:
        raise
    except Exception as error:
        is_input = isinstance(error, ValueError | TypeError | OSError)
        return None, str(error) if is_input else f"{type(error).__name__}: {error}"
