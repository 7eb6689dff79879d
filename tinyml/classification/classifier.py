"""TableClassifier: softmax regression on a table's named columns, and on their recent past."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml.classification.decisions import Policy
from tinyml.classification.examples import Examples, Settings, examples_in
from tinyml.classification.fitted import Drivers, Fitted, Predictions
from tinyml.classification.resampling import resampled
from tinyml.classification.sources import for_model, for_training
from tinyml.classification.table import Table
from tinyml.models.estimators.base import Classifier
from tinyml.models.estimators.targets import Labels
from tinyml.readings.clock import duration, spell_duration
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, count
from tinyml.runtime.arrays import Floats, whole_number
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from datetime import timedelta

    from tinyml.classification.scores import Scores
    from tinyml.classification.stream import DecisionStream

_MOST_FOLDS = 50


class TableClassifier(Classifier):
    """Picks a label, such as a chiller's next step, from a table's other columns.

    A table is a file's path, a DataFrame, or a dict of columns or of one row's values. Dicts need
    NumPy alone. Columns are matched by name, and labels are text, as typed. With `steps`, a list
    of paths is one log, and its files may have a row for each reading.

    Parameters
    ----------
    target : The column of labels. With `steps`, the column of the set-point.
    inputs : The columns to use. By default all but times, row numbers, identifiers and constants.
    steps : A row's label is the set-point's change by the next row, such as "-0.5", "0" or "+1".
    history : How far back trends and means look, such as "2h". With `steps`, None leaves that to
        validation over time. Without, None is no history.
    class_weight : None, "balanced", or a mapping from labels to weights.
    C : As in `SoftmaxRegression`. None is 1, or with `steps` is left to validation too.
    time_of_day : Whether the clock may be an input, with `steps` or `history`.

    Attributes
    ----------
    classes_ : The labels.
    history_, C_ : What was used. `history_` is None if no feature looks back.
    report_ : What `fit` chose and left out, a line an item.
    """

    _kind = "TableClassifier"
    _fitted: Fitted

    def __init__(
        self,
        target: str,
        *,
        inputs: Sequence[str] | None = None,
        steps: bool = False,
        history: str | timedelta | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        C: float | None = None,
        time_of_day: bool = True,
    ) -> None:
        self.target = target
        self.inputs = inputs
        self.steps = steps
        self.history = history
        self.class_weight = class_weight
        self.C = C
        self.time_of_day = time_of_day

    def fit(self, table: Any, y: Any = None) -> Self:
        """Learn from the rows that have a label.

        `y` is for scikit-learn. It stands for the target column, and `classes_` are then its own
        values, sorted.
        """
        from tinyml.classification.training import learn

        with _warning_of_cautions() as report:
            examples, given = self._examples(table, y, report), None
            if y is not None and not self.steps:
                examples, given = _in_own_order(examples, y)
            self._adopt(learn(examples, self._settings(), report), given)
            self.report_ = report.lines
        return self

    def predict_proba(self, table: Any) -> Floats:
        """Each row's probabilities, in the order of `classes_`."""
        return self._predictions(self._tables(table)).probabilities

    def predict(self, table: Any) -> Labels:
        """The most probable label of each row. The first rows use what history there is."""
        best = self.predict_proba(table).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def decide(self, table: Any, *, min_confidence: float = 0, otherwise: Any = None) -> Any:
        """Each row's `label`, `confidence` and `reason`: a DataFrame, or a dict for a dict.

        The label is `otherwise`, and the reason says why, where the confidence is too low or an
        input that matters is missing or implausible. For steps, None is no change.
        """
        policy, tables = self._policy(min_confidence, otherwise), self._tables(table)
        decisions = policy.decide(self._predictions(tables))
        if isinstance(table, Mapping):
            return decisions
        from tinyml.classification.files import as_frame, resampled_times

        return as_frame(
            decisions, table.index if hasattr(table, "columns") else resampled_times(tables)
        )

    def stream(self, *, min_confidence: float = 0, otherwise: Any = None) -> DecisionStream:
        """`decide` for rows that arrive one at a time: call its `update(timestamp, readings)`."""
        from tinyml.classification.stream import DecisionStream

        policy = self._policy(min_confidence, otherwise)
        return DecisionStream(self._fitted, policy)

    def drivers(self) -> Drivers:
        """What makes each class likelier or less likely than the others."""
        self._require_fitted()
        return self._fitted.drivers()

    def validate(
        self,
        table: Any,
        *,
        folds: int | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> Scores:
        """Scores on held-out rows of `table`, by copies that learn from its other rows.

        The model itself need not be fitted, and does not change. `folds` is by default 5 with
        steps or history, and otherwise 1: a fifth of the rows. `progress` is told of each share
        of the work that is done.
        """
        from tinyml.classification.validation import held_out_scores

        settings = self._settings()
        folds = settings.usual_folds if folds is None else folds
        if whole_number(folds, "folds", least=1) > _MOST_FOLDS:
            raise ValueError(f"folds must be at most {_MOST_FOLDS}, got {folds}")
        with _warning_of_cautions() as report:
            examples = self._examples(table, None, report)
            return held_out_scores(examples, settings, folds, report, progress)

    def evaluate(
        self, table: Any, *, target: str | None = None, other_room: bool = False
    ) -> Scores:
        """Scores on the rows of a table, or a list of them, that the model did not learn from.

        Rows from the time of training are left out, unless they are from an `other_room`. If that
        leaves none, the scores are those of `validate`.
        """
        from tinyml.classification.evaluation import scores_on_unseen

        self._require_fitted()
        with _warning_of_cautions() as report:
            target = target or self.target_
            tables = for_model(table, self._fitted, target, {}, report)
            return scores_on_unseen(
                self._fitted, self._settings(), tables, target, other_room, report
            )

    def score(self, table: Any, y: Any = None, sample_weight: Any = None) -> float:  # type: ignore[override]
        """The accuracy on all labelled rows, for scikit-learn, which does its own split."""
        from tinyml.classification.evaluation import accuracy_on_all

        self._require_fitted()
        with _warning_of_cautions() as report:
            [whole] = for_model(
                table, self._fitted, self.target_ if y is None else None, {}, report
            )
            whole = _with_target(whole, self.target_, y)
            return accuracy_on_all(self._fitted, whole, sample_weight, report)

    def _settings(self) -> Settings:
        if self.steps not in (True, False):
            raise TypeError(f"steps must be True or False, got {self.steps!r}")
        if self.C is not None and not (isinstance(self.C, Real) and self.C > 0):
            raise ValueError(f"C must be above 0, got {self.C!r}")
        history = None if self.history is None else duration(self.history, "history")
        inputs = [self.inputs] if isinstance(self.inputs, str) else self.inputs
        names = None if inputs is None else [str(name) for name in inputs]
        return Settings(
            str(self.target),
            names,
            bool(self.steps),
            history,
            self.class_weight,
            self.C,
            bool(self.time_of_day),
        )

    def _examples(self, table: Any, y: Any, report: Report) -> Examples:
        settings = self._settings()
        table = _with_target(for_training(table, settings, {}, report), settings.target, y)
        if settings.steps:
            table = resampled(table, settings.target, None, report)
        return examples_in(table, settings, report)

    def _tables(self, sources: Any) -> list[Table]:
        self._require_fitted()
        with _warning_of_cautions() as report:
            return for_model(sources, self._fitted, None, {}, report)

    def _predictions(self, tables: list[Table]) -> Predictions:
        """In the order of the tables' own rows."""
        with _warning_of_cautions() as report:
            joined = self._fitted.join(tables, report)
            predictions = self._fitted.predict(joined, report)
        if isinstance(joined.order, slice):
            return predictions
        return predictions.rows(joined.order.argsort())

    def _policy(self, min_confidence: float, otherwise: Any) -> Policy:
        self._require_fitted()
        return Policy(self._fitted, self.classes_, min_confidence, otherwise)

    def _adopt(self, fitted: Fitted, given_classes: Labels | None) -> None:
        self._fitted, self._given_classes = fitted, given_classes
        self.classes_ = np.array(fitted.classes, object) if given_classes is None else given_classes
        self.target_, self.C_, history = fitted.target, fitted.C, fitted.recipe.history
        self.history_ = (
            spell_duration(history.cells * history.step) if history and history.cells else None
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _to_fields(self) -> dict[str, Any]:
        self._require_fitted()
        parameters = self.get_params() | {"inputs": self._settings().inputs}
        own = {"parameters": parameters, "given_classes": self._given_classes}
        return own | self._fitted.to_fields()

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        fitted = Fitted.from_fields(fields)
        model = cls(fitted.target).set_params(**fields.take("parameters", dict))
        given = fields.take("given_classes", np.ndarray | None)
        if given is not None and given.shape != (len(fitted.classes),):
            raise ValueError("its classes are incomplete")
        model._settings()
        model._adopt(fitted, given)
        return model

    def _summary(self) -> dict[str, object]:
        fitted, clock = self._fitted, self._fitted.recipe.clock
        lines = {
            "model": "TableClassifier",
            "target": f"steps of {fitted.target}" if fitted.steps else fitted.target,
            "classes": fitted.classes,
            "inputs": [each.name for each in fitted.recipe.inputs],
            "ranges": [
                f"{sensor.name} {sensor.limits.spell_range()} {sensor.unit}".rstrip()
                for sensor in (each.sensor for each in fitted.recipe.inputs)
                if not sensor.categories
            ],
            "history": self.history_,
            "training rows": int(fitted.class_counts.sum()),
            "trained on": [" to ".join(map(clock.spell, ends)) for ends in fitted.seen.periods],
        }
        return {name: value for name, value in lines.items() if value}


@contextmanager
def _warning_of_cautions() -> Iterator[Report]:
    yield (report := Report())
    report.warn()


def _with_target(table: Table, target: str, y: Any) -> Table:
    if y is None:
        return table
    rows = len(next(iter(table.columns.values()), ()))
    if np.shape(y) != (rows,):
        raise ValueError(f"the table has {count(rows, 'row')}, but y has shape {np.shape(y)}")
    return table._replace(
        columns={**table.columns, match_column(target, table.columns) or target: y}
    )


def _in_own_order(examples: Examples, y: Any) -> tuple[Examples, Labels]:
    """scikit-learn takes the classes to be y's own values, and sorted."""
    codes, firsts = np.unique(labelled(y).codes, return_index=True)
    values = np.asarray(y)[firsts[codes >= 0]]
    order = np.argsort(values, kind="stable")
    recoded = np.append(order.argsort(), -1)[examples.labels.codes]
    labels = Labelled(recoded, [examples.labels.names[at] for at in order])
    return examples._replace(labels=labels), values[order]
