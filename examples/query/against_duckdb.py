"""Runs the example's queries here and in DuckDB, on the same columns and cores, and compares answers and times.

Usage: python against_duckdb.py PATH/TO/query [ROWS]
"""

import math
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import duckdb
import numpy as np

QUERIES = {"q1.sql": "returnflag, linestatus", "q6.sql": ""}
DTYPES = {".u8": np.uint8, ".i32": np.int32, ".f64": np.float64}
RUNS = 15


def main(program: str, rows: str = "6000000") -> None:
    database = duckdb.connect(config={"threads": len(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        save = [program, "--rows", rows, "--save", folder, "select count(*) from lineitem"]
        subprocess.run(save, check=True, capture_output=True)
        database.register("raw", {file.stem: np.fromfile(file, DTYPES[file.suffix]) for file in Path(folder).iterdir()})
    # A table in DuckDB's own memory, with its own types, is its fastest form.
    database.execute("""
        create table lineitem as select * replace (
            date '1970-01-01' + shipdate as shipdate,
            (['A', 'N', 'R'][returnflag + 1])::enum('A', 'N', 'R') as returnflag,
            (['F', 'O'][linestatus + 1])::enum('F', 'O') as linestatus)
        from raw""")

    print(f"| Query, {int(rows):,} rows | query | DuckDB {duckdb.__version__} | Ratio |\n|---|--:|--:|--:|")
    for name, keys in QUERIES.items():
        file = Path(__file__).with_name(name)
        sql = file.read_text()
        if keys:
            sql = sql.replace("select ", f"select {keys}, ") + f" order by {keys}"
        ours = subprocess.run(
            [program, "--rows", rows, "--runs", str(RUNS), file], check=True, capture_output=True, text=True
        )

        for line, theirs in zip(ours.stdout.splitlines()[1:], database.execute(sql).fetchall(), strict=True):
            for cell, wanted in zip(line.split(","), theirs, strict=True):
                if not (
                    math.isclose(float(cell), wanted, rel_tol=1e-10)
                    if isinstance(wanted, float)
                    else cell == str(wanted)
                ):
                    sys.exit(f"{name}: {cell} here, but {wanted} in DuckDB")

        our_time = float(ours.stderr.split()[0])
        database.execute(f"prepare timed as {sql}")
        their_time = 1000 * min(
            timeit.repeat(lambda: database.execute("execute timed").fetchall(), number=1, repeat=RUNS)
        )
        print(f"| {name} | {our_time:.1f} ms | {their_time:.1f} ms | {their_time / our_time:.1f}× |")


if __name__ == "__main__":
    main(*sys.argv[1:])
