"""`kernsmith test` fails when it should. The kernel file tests show that it passes when it should."""

from pathlib import Path

import numpy as np
import pytest

from program import kernsmith

KERNEL = "kernel k(v: f32, at: i32, y: out f32[1]) block(1) grid(1) { y[at] = v; }\n"


def outcome(folder: Path, text: str, status: int) -> str:
    (folder / "case.kir").write_text(text)
    return kernsmith("test", folder / "case.kir", "--device", "ref", status=status).stdout


@pytest.mark.parametrize(
    ("directives", "said"),
    [
        ("run v=1 at=0|expect y=[2]", "y[0] is 1.0, but should be 2.0"),
        ("run v=0.0 at=0|expect y=[-0.0]", "-0.0"),
        ("run v=nan at=0|expect y=[1]", "nan"),
        ("run v=1 at=0|expect y=[1.0000004] --ulp 2", "should be"),
        ("run v=inf at=0|expect y=[3.4028235e38] --ulp 2", "inf"),
        ("run v=1 at=0|expect y=[1, 1]", "shape"),
        ("run v=1 at=0|expect z=[1]", "'z'"),
        ("run v=1 at=1", "index 1"),
        ("run v=1 at=0|fails", "should have failed"),
        ("run v=1 at=1|fails race", "should hold"),
        ("run v=1 at=0|prints hello", "hello"),
        ("check|fails", "should have failed"),
        ("run v=1 at=0|exepct y=[2]", "did you mean 'expect'"),
        ("expect y=[1]", "needs a 'run'"),
        ("run v=[1", "brackets"),
        ("run v=1 at=0|only gpu", "only"),
        ("run --device cpu", "--device"),
        ("run v=1 at=0|each T", "each"),
    ],
)
def test_a_wrong_case_fails(tmp_path: Path, directives: str, said: str) -> None:
    report = outcome(tmp_path, "".join(f"//@ {line}\n" for line in directives.split("|")) + KERNEL, 1)
    assert said in report
    assert report.endswith("0 passed, 1 failed\n")


def test_errors_must_match_their_marks(tmp_path: Path) -> None:
    assert "line 1 should have an error" in outcome(tmp_path, "const A = 1; //@ error\n", 1)
    assert "'C'" in outcome(tmp_path, "const A = Z; //@ error\nconst B = C;\n", 1)
    assert "that holds" in outcome(tmp_path, "const A = Z; //@ error division\n", 1)


def test_a_file_with_no_case_fails(tmp_path: Path) -> None:
    assert "no '//@ run'" in outcome(tmp_path, KERNEL, 1)
    assert "none.kir" in kernsmith("test", tmp_path / "none.kir", status=1).stdout


def test_files_beside_the_test_and_windows_line_ends(tmp_path: Path) -> None:
    np.save(tmp_path / "answer.npy", np.array([1 + 2**-22], np.float32))
    text = "\ufeff//@ run v=1 at=0\r\n//@ expect y=answer.npy --ulp 2\r\n" + KERNEL
    assert outcome(tmp_path, text, 0) == "1 passed, 0 failed\n"
