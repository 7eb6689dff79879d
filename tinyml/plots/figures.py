"""A figure that is saved to a file, needs no display, and shows users' text as it is."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tinyml.readings.report import printable
from tinyml.runtime.extras import needs
from tinyml.runtime.replacing import replacing

with needs("plot"):
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.font_manager import fontManager

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
# Matplotlib's own font has no Chinese, Japanese or Korean.
_FURTHER_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "Hiragino Sans",
    "Malgun Gothic", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Arial Unicode MS",
)  # fmt: skip


def picture_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's name asks for. Call it before long work, to fail early."""
    suffix = os.path.splitext(path)[1][1:].lower() or "png"
    if suffix not in _FORMATS:
        raise ValueError(f"{os.fspath(path)}: a plot's name must end in .png, .svg, .pdf or .jpg")
    return suffix


@contextmanager
def saved_figure(path: str | os.PathLike[str], width: float, height: float) -> Iterator[Figure]:
    """Draw on the figure inside the block; it is then written to `path`. Sizes are in inches."""
    installed = {font.name for font in fontManager.ttflist}
    style: Any = {
        "text.parse_math": False,  # `$x$` in a label is no mathematics.
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "font.family": ["DejaVu Sans", *(name for name in _FURTHER_FONTS if name in installed)],
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure = Figure((width, height), dpi=120, layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=picture_format(path))
    messages = (str(warning.message) for warning in caught)
    lacking = "no installed font has all the plot's characters; Noto Sans CJK has most"
    for message in dict.fromkeys(lacking if m.startswith("Glyph") else m for m in messages):
        warnings.warn(message, stacklevel=3)


def short_label(text: str, limit: int = 32) -> str:
    """Users' text at a length that leaves room for the plot. Both ends tell names apart."""
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
