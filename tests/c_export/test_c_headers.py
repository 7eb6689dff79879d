"""What a header is like: its dialects, its symbols, its names, and the command that writes it."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from c_export.programs import C99, CPP, compiled, needs_compiler, run
from networks import chains

import tinyml
from tinyml.conversion import c_export
from tinyml.conversion.c_export.spelling import identifier

pytestmark = needs_compiler

LIBRARY = sorted((Path(c_export.__file__).parent / "include").glob("*.h"))
AWKWARD = [
    "*/ #error",
    "/* a",
    'say "no"',
    "ends in \\",
    "??/",
    "*\\\n/",
    "°C 温度",
    "%s\u202e",
    "é1",
]


def test_each_library_file_compiles_alone_as_c_and_as_cpp():
    assert len(LIBRARY) > 15
    run(*C99, "-fsyntax-only", "-x", "c", *LIBRARY)
    run(*CPP, "-fsyntax-only", *LIBRARY)


def test_no_library_name_can_be_a_models_own():
    """Not even that of a model called tinyml or tinyml_lstm."""
    names = set(re.findall(r"\btinyml_\w+", "".join(it.read_text() for it in LIBRARY)))
    own = r".*_(predict|reset|step|state|run|run_from|run_window|advance|label|labels|decide|input"
    own += r"|inputs|category|set_time|label_value|columns|terms|usual|weights|bias|error_codes)"
    assert not [it for it in names if re.fullmatch(own, it)]


def test_tanh_keeps_its_bound_and_lets_no_overflow_through(tmp_path):
    source = f"""
        #include <stdio.h>
        #include "{LIBRARY[0].with_name("activations.h")}"
        int main(void) {{
            double worst = 0, largest = 0;
            for (int i = -1000000; i <= 1000000; i++) {{
                const float x = (float)i * 1.1e-5f;
                const double y = (double)tinyml_tanh_of(x);
                worst = fmax(worst, fabs(y - tanh((double)x)));
                largest = fmax(largest, fabs(y));
            }}
            printf("%g %g %f %f", worst, largest - 1, (double)tinyml_tanh_of(INFINITY),
                   (double)tinyml_tanh_of(-3e38f));
            return 0;
        }}"""
    worst, excess, infinite, far = map(
        float, run(compiled(tmp_path, source, [*C99, "-O2"])).split()
    )
    assert 0 < worst < 4e-7 and excess == 0 and np.isnan(infinite) and far == -1


@pytest.mark.skipif(not shutil.which("nm"), reason="there is no nm")
@pytest.mark.parametrize("compiler", [[*C99, "-O2"], [*CPP, "-Os"]], ids=["C", "C++"])
def test_two_models_need_no_heap_and_no_writable_data(tmp_path, compiler):
    tinyml.to_c(chains.network("linear path", window=4), tmp_path / "tinyml.h")
    tinyml.to_c(tinyml.SoftmaxRegression().fit([[0], [1]], ["a", "b"]), tmp_path / "other.h")
    (source := tmp_path / "both.c").write_text("""
        #include "tinyml.h"
        #include "other.h"
        #include "tinyml.h"
        const char *both(tinyml_state *state, const float *x, float *y, int label) {
            tinyml_step(state, x, y);
            other_predict(y, 1, y + 2);
            return other_label(label);
        }""")
    run(*compiler, "-c", source, "-o", tmp_path / "both.o")
    symbols = [line.split()[-2:] for line in run("nm", tmp_path / "both.o").decode().splitlines()]
    assert not [it for it in symbols if it[0] in "bBdDC" or re.search("alloc|_Zn", it[1])]
    includes = re.findall(r"#include (.*)", (tmp_path / "tinyml.h").read_text())
    assert includes == ["<math.h>", "<stdint.h>", "<string.h>"]
    assert "tinyml_update_lstm" not in (tmp_path / "other.h").read_text()


def test_users_text_stays_text(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(np.eye(len(AWKWARD)), columns=AWKWARD)
    model = tinyml.SoftmaxRegression().fit(frame, AWKWARD)
    tinyml.to_c(model, tmp_path / "2nd floor; é.h")
    source = """
        #include <stdio.h>
        #include "2nd floor; é.h"
        int main(void) {
            for (int i = -1; i <= 9; i++) printf("%s|", model_2nd_floor_e_label(i));
            return 0;
        }"""
    for compiler in (C99, CPP):
        labels = run(compiled(tmp_path, source, compiler)).decode().split("|")
        assert labels == ["", *model.classes_, "", ""]


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("a-b.v2", "a_b_v2"),
        ("__x__", "x"),
        ("温度", "u6e29_u5ea6"),
        ("*/", "model"),
        ("int", "int"),
    ],
)
def test_any_file_name_makes_an_identifier(stem, name):
    assert identifier(stem) == name


def test_two_models_of_one_name_are_an_error_and_not_one_model(tmp_path):
    tinyml.to_c(tinyml.Dense(1, 1, random_state=0), tmp_path / "a-b.h")
    tinyml.to_c(tinyml.Dense(1, 1, random_state=1), tmp_path / "a_b.h")
    with pytest.raises(AssertionError, match="redefinition"):
        compiled(tmp_path, '#include "a-b.h"\n#include "a_b.h"\n')


def test_a_model_with_an_unknown_window_predicts_but_does_not_step(tmp_path):
    network = chains.network("stack", window="unknown")
    with pytest.warns(UserWarning, match="m_step is left out"):
        tinyml.to_c(network, tmp_path / "m.h")
    with pytest.raises(AssertionError, match="m_has_no_step_until_exported_with_a_window"):
        compiled(tmp_path, '#include "m.h"\nm_state state;')


def seconds_since_1970():
    return 1.7e9 + np.arange(40.0)[:, None]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: tinyml.Forecaster("indoor"), {}, "a Forecaster cannot go to C"),
        (lambda: "model.h5", {}, "not str"),
        (tinyml.SequenceRegressor, {}, "not fitted"),
        (lambda: tinyml.Dense.from_weights([[1e39]]), {}, "a C float cannot"),
        (lambda: tinyml.Rescale(1, mean=1.7e9), {}, "input 0 varies by about 1 around 1.7e"),
        (
            lambda: tinyml.SoftmaxRegression().fit(seconds_since_1970(), np.arange(40) > 20),
            {},
            "too coarse",
        ),
        (lambda: tinyml.GRU(1, 1), {"name": "a b"}, "try 'a_b'"),
        (lambda: tinyml.GRU(1, 1), {"window": 0}, "window"),
        (lambda: tinyml.GRU(1, 1, bidirectional=True), {"window": None}, "whole sequence"),
    ],
)
def test_refusals_write_nothing(tmp_path, make, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tinyml.to_c(make(), tmp_path / "m.h", **options)
    assert not os.listdir(tmp_path)


def test_the_command_replaces_only_a_header_that_it_wrote(cli, tmp_path):
    chains.network("stack", window="unknown").save(source := tmp_path / "m.tinyml")
    status, _, stderr = cli("convert", source, header := tmp_path / "room.h")
    assert status == 0 and "room_step is left out" in stderr
    assert cli("convert", source, header, "--window", "24").status == 0
    assert "#define room_WINDOW 24" in header.read_text()
    assert cli("convert", source, header, "--window", "none").status == 0
    assert "room_advance" in header.read_text()

    header.write_text("#define MY_PIN 4\n")
    status, _, stderr = cli("convert", source, header)
    assert status == 2 and "not a header that tinyml wrote" in stderr
    assert header.read_text() == "#define MY_PIN 4\n"
    status, _, stderr = cli("convert", source, tmp_path / "m.c")
    assert status == 2 and ".h for C" in stderr and not (tmp_path / "m.c").exists()

    assert cli("convert", source, tmp_path / "w.tinyml", "--window", "7").status == 0
    assert tinyml.load(tmp_path / "w.tinyml").window == 7
