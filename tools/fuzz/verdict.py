"""What counts as a clear refusal."""

import dis
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

TARGETS = ["problems", "tables", "readings", "serve", "model_files", "onnx_files", "keras_files"]
ROOT = Path(__file__).parents[2]


def judge(target, data):
    """None if the target answers, and the error if it refuses. Raises any fault."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # NumPy's overflow warnings and the libraries' notices would reach the user's terminal.
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", FutureWarning)
        try:
            target.check(data)
        except (ValueError, TypeError) as error:
            if not is_deliberate(error):
                raise
            return error
    return None


def is_deliberate(error):
    """Whether tinyml wrote the message, rather than a library or the interpreter."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    if not frame.f_globals.get("__name__", "").startswith("tinyml"):
        return False
    compiled = not frame.f_code.co_filename.endswith(".py")
    return compiled or dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


@contextmanager
def as_file(data, name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(data)
        yield path
