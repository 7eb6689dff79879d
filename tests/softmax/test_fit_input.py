"""Whatever users pass to `fit` gives the plain array's answer, or a clear error."""

import numpy as np
import pytest
from plain_softmax import simulated

from tinyml import SoftmaxRegression

pytestmark = pytest.mark.filterwarnings("error")

X, y = simulated(330, 4, 3)
X = X.round()
PLAIN = SoftmaxRegression().fit(X, y)


def assert_same_model(model, expected, tolerance=1e-6):
    np.testing.assert_array_equal(model.classes_, expected.classes_)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=tolerance)


LAYOUTS = {
    "rows": np.copy,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    **{
        name: lambda X, name=name: X.astype(name)
        for name in ("f4", "f2", "i8", "i4", "i2", ">f8", "O")
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_works_and_stays_untouched(layout):
    given, labels, weights = LAYOUTS[layout](X), y.copy(), np.full(len(y), 1.0)
    for array in (given, labels, weights):
        array.flags.writeable = False
    model = SoftmaxRegression().fit(given, labels, weights)
    assert_same_model(model, PLAIN, 1e-3 if layout == "f4" else 1e-6)
    np.testing.assert_allclose(model.predict_proba(given), model.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(given, X)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_bytes(dtype):
    flags = (X.mean(0) < X).astype(dtype)
    assert_same_model(SoftmaxRegression().fit(flags, y), SoftmaxRegression().fit(1.0 * flags, y))


@pytest.mark.parametrize("repeats", [1, 20])
def test_frames_of_mixed_types(repeats):
    pd = pytest.importorskip("pandas")
    values, labels = np.tile(np.column_stack([X, X[:, 0] > 0]), (repeats, 1)), np.tile(y, repeats)
    types = {"a": "int64", "b": "float32", "c": "Int64", "d": object, "e": bool}
    frame = pd.DataFrame(values, columns=list(types)).astype(types)
    model = SoftmaxRegression().fit(frame, pd.Series(labels, dtype="category"))
    assert model.feature_names_in_.tolist() == list(types)
    expected = SoftmaxRegression().fit(values, labels).predict_proba(values)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-12)

    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bacde")])
    with pytest.raises(ValueError, match="unseen at fit time:\n- z"):
        model.predict(frame.rename(columns={"a": "z"}))
    for column in ("on", pd.Timestamp(0)):
        with pytest.raises(ValueError, match="column 'b'"):
            model.fit(frame.assign(b=column), labels)
    frame.loc[7, "c"] = pd.NA
    with pytest.raises(ValueError, match=r"NaN at index \(7, 2\)"):
        model.fit(frame, labels)
    assert not hasattr(model.fit(values, labels), "feature_names_in_")


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["down", "hold", "up"]),
        np.array(["down", "hold", "up"], object),
        np.array([-0.5, 0, 0.5]),
        np.array([-128, 0, 127], np.int8),
        np.array([5, 7, 8], np.uint64),
        np.array([-(2**63), 0, 2**63 - 1]),
        np.array(["2024-01-01", "2024-02-01", "2024-03-01"], "M8[D]"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_of_any_type(classes):
    model = SoftmaxRegression().fit(X, classes[y])
    assert model.classes_.dtype == classes.dtype
    np.testing.assert_array_equal(model.predict(X), classes[PLAIN.predict(X)])


def test_a_label_that_occurs_once():
    labels = np.array(["b", "c", "d"])[y]
    labels[1] = "a"
    assert SoftmaxRegression().fit(X, labels).classes_.tolist() == list("abcd")


@pytest.mark.parametrize(
    "options", [{}, {"standardize": False}, {"class_weight": "balanced"}], ids=str
)
def test_whole_weights_equal_repeats_and_zero_equals_deletion(options):
    weights = np.random.default_rng(0).integers(4, size=len(y))
    weights[0] = 0
    wild = np.where(weights[:, None] == 0, 1e200, X)
    repeated = SoftmaxRegression(0.01, **options).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_same_model(SoftmaxRegression(0.01, **options).fit(wild, y, weights), repeated)


@pytest.mark.parametrize("gone", [0, 1, 2])
def test_a_class_without_weight_is_deleted(gone):
    kept = y != gone
    assert_same_model(
        SoftmaxRegression().fit(X, y, kept), SoftmaxRegression().fit(X[kept], y[kept])
    )


def test_a_class_weight_of_zero_keeps_the_class_and_never_predicts_it():
    model = SoftmaxRegression(class_weight={1: 0}).fit(X, y)
    assert model.predict_proba(X)[:, 1].max() < 1e-6


def spoilt(array, value):
    array = array.astype(object if value is None else float)
    array.flat[9] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoilt(X, np.nan), y), r"NaN at index \(2, 1\)"),
        ((spoilt(X, -np.inf), y), "infinity"),
        ((spoilt(X, np.inf), y, np.arange(330) > 5), "infinity"),
        ((np.full_like(X, np.inf), y), "infinity"),
        ((spoilt(X, 1e200), y), "too large"),
        ((X[:, 0], y), "Reshape"),
        ((X[:0], y[:0]), "no rows"),
        ((X.astype(str), y), "real numbers"),
        ((X, y[1:]), "330 rows, but y has 329"),
        ((X, np.eye(3)[y]), "1d array"),
        ((X, spoilt(y, np.nan)), "y contains NaN"),
        ((X, spoilt(y, None)), "missing label"),
        ((X, np.array([1, "a"] * 165, object)), "int and str"),
        ((X, np.linspace(0, 1, 330)), "continuous"),
        ((X, 0 * y), "one class"),
        ((X, y, -np.ones(330)), "negative"),
        ((X, y, np.ones(3)), "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named_and_the_last_fit_is_kept(arguments, message):
    model = SoftmaxRegression().fit(X, y)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments)
    assert_same_model(model, PLAIN, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", value) for value in (0, -1, np.nan, "1", None)],
        *[("class_weight", value) for value in ("even", {7: 1}, {0: -1})],
        ("solver", "lbfgs"),
        ("tol", -1),
        ("max_iter", 1.5),
        ("learning_rate", 0),
        ("standardize", "no"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        SoftmaxRegression(**{name: value}).fit(X, y)
