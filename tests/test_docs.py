"""Every `python` and `sh` block of the manual runs as written, and every link leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def pages_with(pattern):
    """Runs a test on each page that has matches, with those matches."""
    found = {page: re.findall(pattern, page.read_text("utf-8"), re.M | re.S) for page in PAGES}
    cases = [
        pytest.param(page, matches, id=page.name) for page, matches in found.items() if matches
    ]
    return pytest.mark.parametrize(("page", "matches"), cases)


@pages_with(r"^```(python|sh)\n(.*?)^```")
@pytest.mark.skipif(os.name != "posix", reason="the commands are for a POSIX shell")
def test_examples_run(page, matches, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # Installing and testing are what has brought us here.
    program = 'import subprocess\nSKIP = "pip() { :; }; pytest() { :; }; "\n' + "".join(
        code
        if kind == "python"
        else f"subprocess.run(['sh', '-ec', SKIP + {code!r}], check=True)\n"
        for kind, code in matches
    )
    (tmp_path / f"{page.stem}.py").write_text(program, "utf-8")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, f"{page.stem}.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pages_with(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)")
def test_links_lead_somewhere(page, matches):
    for file, anchor in matches:
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
