"""Draws docs/performance.png from the speed table of docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
ROW = r"^\| (.+?) \| `\w+` \| .+? \| ([\d.]+)× \| (?:([\d.]+)× )?\|"

if __name__ == "__main__":
    rows = re.findall(ROW, PAGE.read_text("utf-8"), re.M)
    names = [name.replace("`", "") for name, _, _ in rows]
    means = [float(mean) for _, mean, _ in rows]
    leasts = [float(least or "nan") for _, _, least in rows]
    figure = Figure((8, 0.9 + 0.25 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, [mean - 1 for mean in means], 0.6, left=1, color="#6baed6")
    axes.scatter(leasts, names, marker="|", s=150, color="black", zorder=3)
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_xlabel("mean speed over the fastest peer; black marks the least")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=110)
