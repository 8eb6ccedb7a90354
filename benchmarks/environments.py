"""The rivals' own virtual environments, made on first use beside the project's."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

REQUIREMENTS = {
    "rivals": (
        "gplearn==0.4.3",
        "imodels==3.0.4",
        "interpret-core==0.7.8",
        "lightgbm==4.7.0",
        "pyoperon==0.6.2",
        "six",  # imodels imports it without declaring it
    ),
    "aeon": ("aeon==1.6.0",),
    "hroch": ("HROCH==1.4.12", "scikit-learn==1.5.2", "numpy>=2"),
}

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def one_thread() -> dict[str, str]:
    """The variables of a measured process: no library may spread over more cores by itself."""
    return {**os.environ, **dict.fromkeys(_THREAD_LIMITS, "1")}


def interpreter(environment: str | None) -> Path:
    """Return the Python of an environment, installing it first if it is missing or out of date."""
    if environment is None:
        return Path(sys.executable)
    folder = ROOT / f".venv-{environment}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed, wanted = folder / "requirements.txt", "\n".join(REQUIREMENTS[environment])
    if not installed.exists() or installed.read_text() != wanted:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *REQUIREMENTS[environment]], check=True)
        installed.write_text(wanted)
    return python
