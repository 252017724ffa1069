"""The kernsmith program, as the Python tests call it."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROGRAM = os.environ["KERNSMITH"]
REPOSITORY = Path(__file__).resolve().parents[2]
SUITE = REPOSITORY / "tools/bench/suite"

Array = NDArray[Any]
Word = str | Path


def kernsmith(*words: Word, stdin: str = "", status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs the program, which must exit with that status."""
    done = subprocess.run(
        [PROGRAM, *words], input=stdin, capture_output=True, text=True, errors="replace", timeout=300, check=False
    )
    assert done.returncode == status, f"{words} gave {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done


def launch(file: Path, device: str, outputs: list[str], *words: Word, **inputs: Array | float) -> list[Array]:
    """Runs a kernel on those inputs, and gives the named buffers."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = []
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                np.save(f"{folder}/{name}.npy", value)
                arguments.append(f"{name}={folder}/{name}.npy")
            else:
                arguments.append(f"{name}={value}")
        for name in outputs:
            arguments += ["--out", f"{name}={folder}/{name}.out.npy"]
        kernsmith("run", file, "--device", device, *words, *arguments)
        return [np.load(f"{folder}/{name}.out.npy") for name in outputs]
