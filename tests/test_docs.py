"""Run every example of the README and the manual, top to bottom, each page in an empty folder."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|console)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
# A command runs to the end of its here-document, or of its continued lines. Other lines are its output.
COMMAND = re.compile(
    r"^\$ ([^\n]*<< ?'?(\w+)'?[^\n]*\n.*?^\2$|(?:[^\n]*\\\n)*[^\n]*)", re.MULTILINE | re.DOTALL
)
RUNNER = """\
import functools, subprocess, sys
_run = functools.partial(subprocess.run, check=True, stdin=subprocess.DEVNULL)
exec(compile(sys.stdin.buffer.read(), sys.argv.pop(), "exec"))
"""
OPTIONAL = re.compile(
    r"No module named '(torch|stable_baselines3|sb3_contrib|distributed)'|compose-search\[\w+\]"
)


def as_script(page):
    """The page's examples as one program, with the page's line numbers so that tracebacks quote it."""
    lines = [""] * (page.count("\n") + 1)
    for block in BLOCK.finditer(page):
        first, code = page.count("\n", 0, block.start(3)), textwrap.dedent(block[3])
        if block[2] == "python":
            lines[first : first + code.count("\n")] = code.split("\n")[:-1]
            continue
        for command in COMMAND.finditer(code):
            lines[first + code.count("\n", 0, command.start())] = f"_run({['bash', '-ec', command[1]]!r})"
    return "\n".join(lines)


def run_page(path, folder):
    scripts = sysconfig.get_path("scripts")
    return subprocess.run(
        [sys.executable, "-c", RUNNER, str(path)],
        input=as_script(path.read_text(encoding="utf-8")),
        cwd=folder,
        env=os.environ | {"PATH": scripts + os.pathsep + os.environ["PATH"], "MPLBACKEND": "Agg"},
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )


pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the console examples need bash")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path):
    result = run_page(page, tmp_path)
    if result.returncode and (missing := OPTIONAL.search(result.stderr)):
        pytest.skip(f"needs an extra: {missing[0]}")
    assert result.returncode == 0, result.stderr[-4000:]


def test_blocks_share_a_folder_and_a_failure_names_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```console\n$ cat > a.txt <<'END'\n$ one\nEND\n$ echo two \\\n  >> a.txt\noutput\n```\n"
        "```python\nprint(open('a.txt').read().split())\n```\n```sh\nexit 1\n```\n```console\n$ false\n```\n"
    )
    result = run_page(page, tmp_path)
    assert result.stdout == "['$', 'one', 'two']\n"
    assert result.returncode == 1
    assert 'page.md", line 16' in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
