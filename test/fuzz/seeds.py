"""Writes the fuzzers' first inputs into FOLDER/kernel and FOLDER/npy."""

import itertools
import re
import sys
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[2]


def write_kernels(folder: Path) -> None:
    files = [*REPOSITORY.glob("test/files/**/*.kir"), *REPOSITORY.glob("tools/bench/**/*.kir")]
    sources = [source for file in files for source in file.read_bytes().split(b"//@ ---")]
    for number, source in enumerate(sources):
        (folder / f"{number}.kir").write_bytes(re.sub(rb"//.*\n", b"\n", source).strip())


def write_arrays(folder: Path) -> None:
    kinds = itertools.product(["?", "<i2", ">u8", "<f2", ">f4", "<f8"], [(), (3,), (2, 0), (2, 3, 2)], [1, 2, 3])
    for number, (dtype, shape, version) in enumerate(kinds):
        with (folder / f"{number}.npy").open("wb") as file:
            array = np.ones(shape, dtype)
            np.lib.format.write_array(file, array.T if number % 2 else array, (version, 0))


if __name__ == "__main__":
    for name, write in [("kernel", write_kernels), ("npy", write_arrays)]:
        corpus = Path(sys.argv[1]) / name
        corpus.mkdir(parents=True, exist_ok=True)
        write(corpus)
