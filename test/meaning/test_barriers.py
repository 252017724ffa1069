"""ref passes each kernel of the suite, and finds the race that the loss of any one barrier leaves."""

import re

import pytest

from program import SUITE, kernsmith


def ones(*shape: int) -> str:
    return f"[repeat({ones(*shape[1:]) if shape[1:] else 1}, {shape[0]})]"


ARGUMENTS = {
    "histogram": ["x=[1..600]", f"bins={ones(256)}"],
    "mandelbrot": ["N=20"],
    "matmul": [f"a={ones(20, 40)}", f"b={ones(40, 18)}"],
    "nbody": [f"bodies={ones(4, 300)}"],
    "reduce": ["x=[0..600]"],
    "saxpy": ["a=2", "x=[0..600]", "y=[0..600]"],
    "scan": ["x=[0..600]"],
    "softmax": [f"x={ones(3, 100)}"],
    "stencil": [f"x={ones(9, 70)}"],
    "transpose": [f"x={ones(20, 40)}"],
}
SOURCES = {file.stem: file.read_text() for file in sorted(SUITE.glob("*.kir"))}
BARRIERS = [(name, found.span()) for name, text in SOURCES.items() for found in re.finditer(r"barrier\(\);", text)]


@pytest.mark.parametrize("name", SOURCES)
def test_whole_kernel_has_no_report(name: str) -> None:
    kernsmith("run", "-", "--device", "ref", *ARGUMENTS[name], stdin=SOURCES[name])


@pytest.mark.parametrize(("name", "span"), BARRIERS)
def test_missing_barrier_is_found(name: str, span: tuple[int, int]) -> None:
    source = SOURCES[name][: span[0]] + SOURCES[name][span[1] :]
    report = kernsmith("run", "-", "--device", "ref", *ARGUMENTS[name], stdin=source, status=1).stderr
    assert "data race" in report
    assert "with no barrier between the two" in report
