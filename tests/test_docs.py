"""Runs each page's `sh` and `python` examples in order, in a folder that holds the sample file.

A `text` block right after an example is its output: each line must be printed, in order. `...` is anything.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    path for path in sorted((ROOT / "streamfit").rglob("*.py")) if "    >>> " in path.read_text()
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def shown_output(page, language):
    pattern = rf"^```{language}\n(?:(?!```).*\n)*```\n\n```text\n((?:(?!```).*\n)*)```"
    lines = "".join(re.findall(pattern, page.read_text(), re.M)).splitlines()
    return [line for line in lines if line.strip(". ")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    shutil.copy(ROOT / "examples" / "tank.csv", tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, runner in (("sh", ["bash", "-eo", "pipefail"]), ("python", [sys.executable])):
        script = "\n".join(blocks(page, language))
        done = subprocess.run(
            [*runner, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed = iter(done.stdout.splitlines())
        for line in shown_output(page, language):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, other.rstrip()) for other in printed), f"{line}\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.name)
def test_docstrings(path):
    module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
