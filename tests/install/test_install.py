"""Install Compose as a stranger would. The forms that download dependencies run under `make soak`."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
soak = pytest.mark.skipif(os.environ.get("COMPOSE_SOAK") != "1", reason="slow: run `make soak`")
pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The tracked files, as in a clone on Windows: each symlink is a small text file."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_symlink():
            (folder / name).write_text(os.readlink(ROOT / name))
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


def assert_the_demo_runs(*command, **options):
    output = run(*command, "demo", **options)
    for part in ("100.0%", "log-odds(diagnosis = malignant)", "simulated ordnance site", "table of your own"):
        assert part in output


def test_the_wheel_holds_every_source_file_under_one_import_name(built):
    tracked = run("git", "ls-files", "compose/*.*", "agents", "envs", "primitives", cwd=ROOT).split()
    expected = {f"compose/{name.removeprefix('compose/')}" for name in tracked if (ROOT / name).exists()}
    with zipfile.ZipFile(built["wheel"]) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@soak
@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_the_demo_runs_in_a_fresh_environment_without_torch(form, built, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--no-compile", built.get(form, f"git+{ROOT.as_uri()}"))
    assert "torch" not in run(scripts / "python", "-m", "pip", "list")
    assert_the_demo_runs(scripts / "compose", cwd=tmp_path)


@soak
def test_the_demo_runs_where_nothing_can_be_cached(built, tmp_path):
    """A file in place of each folder stops even root, whom permissions would not."""
    with zipfile.ZipFile(built["wheel"]) as wheel:
        wheel.extractall(tmp_path / "site")
    for package in list((tmp_path / "site").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    blocked = ("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR")
    env = os.environ | dict.fromkeys(blocked, str(tmp_path / "home")) | {"PYTHONPATH": str(tmp_path / "site")}
    home = run(sys.executable, "-c", "import compose.envs as e; print(e.__file__)", env=env, cwd=tmp_path)
    assert Path(home.strip()).is_relative_to(tmp_path)
    before = set(tmp_path.rglob("*"))
    assert_the_demo_runs(
        sys.executable, "-c", "from compose.cli.main import main; main()", env=env, cwd=tmp_path
    )
    assert set(tmp_path.rglob("*")) == before


def test_a_clone_without_symlinks_imports_from_its_root(source):
    code = "import compose.agents.base as a, compose.envs as e; print(a.__file__); print(e.__file__)"
    for file in run(sys.executable, "-c", code, cwd=source).splitlines():
        assert Path(file).resolve().is_relative_to(source.resolve())
