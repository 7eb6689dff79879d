import datetime as dt
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyml
from tinyml import loading
from tinyml.runtime.model_file.fields import Savable


class Box(Savable):
    _kind = "Box"

    def __init__(self, content):
        self.content = content

    def _to_fields(self):
        return {"content": self.content}

    @classmethod
    def _from_fields(cls, fields):
        return cls(fields.take("content", object))


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "box.tinyml"

    def there_and_back(value):
        Box(value).save(path)
        return tinyml.load(path).content

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "_class_of", lambda kind: Box)
        yield there_and_back


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.sampled_from(["$array", "$model", "\ud800"]),
    st.binary(),
    st.dates(),
    st.times().map(lambda time: time.replace(fold=0)),
    st.datetimes().map(lambda time: time.replace(fold=0)),
    st.timedeltas(),
    st.decimals(allow_nan=False),
)


@given(
    st.recursive(
        LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(LEAVES, inner)
    )
)
def test_plain_values_come_back_with_their_types(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-1, 0, 1], np.int8),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([False, True]),
        np.array([-0.5, 0.1], np.float32),
        np.array(["开", "off", ""]),
        np.array([b"a", b"bc"]),
        np.array(["2024-01-01", "2024-02-01"], "datetime64[D]"),
        np.array([15, 30], "timedelta64[m]"),
        np.array(["low", "high"], object),
        np.array([1, 2.5, 10**30, Decimal("0.1")], object),
        np.array([dt.datetime(2024, 1, 1, tzinfo=dt.UTC), np.datetime64("2024-03")], object),
        np.fromiter([(1, "a"), (2, "b")], object),
        np.arange(6.0).reshape(2, 3).T,
        np.zeros((0, 3)),
        np.array(2.5),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_arrays_come_back_equal_and_writable(round_trip, labels):
    loaded = round_trip(labels)
    np.testing.assert_array_equal(loaded, labels, strict=True)
    assert loaded.flags.writeable


def test_the_bins_of_pandas_cut_are_labels_too(round_trip):
    labels = np.asarray(pytest.importorskip("pandas").cut([1.0, 5.0, 9.0], 3))
    assert round_trip(labels).tolist() == labels.tolist()


def test_models_nest(round_trip):
    assert round_trip({"parts": [Box(1), Box(Box("two"))]})["parts"][1].content.content == "two"


def test_what_cannot_be_saved_is_named(round_trip):
    with pytest.raises(TypeError, match=r"cannot hold the set in Box\.content\.odd"):
        round_trip({"odd": {1}})
