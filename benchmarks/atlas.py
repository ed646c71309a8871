"""Time and peak memory from an atlas on disk to a 100-gene panel, beside scanpy.

    python benchmarks/atlas.py ATLAS.h5ad [--label cell_type] [--no-scanpy]

The atlas is an .h5ad of counts, with X in CSR or CSC form. Each step runs in a new process, whose
time includes starting Python and importing. The cache is a temporary folder, empty at first.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GENES = 100
BLOCK = 6_000_000
STEPS = {
    "read": "Reading alone",
    "first": "File to panel",
    "again": "The same again, from the cache",
    "scanpy": "scanpy: load, normalise, rank_genes_groups",
}


def read_alone(path: Path, label: str) -> dict[str, float]:
    import h5py

    start = time.perf_counter()
    with h5py.File(path, "r", rdcc_nbytes=0) as file:
        for array in (file["X/data"], file["X/indices"]):
            for first in range(0, len(array), BLOCK):
                array[first : first + BLOCK]
    return {"load": time.perf_counter() - start}


def with_panelsmith(path: Path, label: str) -> dict[str, float]:
    from panelsmith import load_reference, select_panel

    start = time.perf_counter()
    reference = load_reference(path, label)
    loaded = time.perf_counter()
    select_panel(reference, m=GENES)
    return {"load": loaded - start, "select": time.perf_counter() - loaded}


def with_scanpy(path: Path, label: str) -> dict[str, float]:
    import warnings

    import scanpy as sc

    warnings.simplefilter("ignore")
    start = time.perf_counter()
    data = sc.read_h5ad(path)
    # scanpy fails on 64-bit offsets beside 32-bit indices. The constructor makes them agree.
    data.X = type(data.X)((data.X.data, data.X.indices, data.X.indptr), shape=data.shape)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    loaded = time.perf_counter()
    sc.tl.rank_genes_groups(data, label, method="t-test", n_genes=GENES)
    return {"load": loaded - start, "select": time.perf_counter() - loaded}


def measure(step: str, path: Path, label: str, cache: str) -> tuple[str, float]:
    """Run one step in a process of its own, and describe it as a row of the table.

    The seconds that it took to load come with the row.
    """
    command = [sys.executable, __file__, str(path), "--label", label, "--step", step]
    environment = os.environ | {"PANELSMITH_CACHE": cache}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        return f"| {STEPS[step]} | failed with status {status} | | | | |", float("nan")
    parts = json.loads(output.splitlines()[-1])
    select = f"{parts['select']:.1f}" if "select" in parts else ""
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    cpu = usage.ru_utime + usage.ru_stime
    figures = f"{parts['load']:.1f} | {select} | {wall:.1f} | {cpu:.1f} | {peak:.2f}"
    return f"| {STEPS[step]} | {figures} |", parts["load"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time an atlas from file to panel.")
    parser.add_argument("atlas", type=Path)
    parser.add_argument("--label", default="cell_type")
    parser.add_argument("--no-scanpy", action="store_true", help="scanpy loads the whole file")
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.step:
        run = {"read": read_alone, "scanpy": with_scanpy}.get(args.step, with_panelsmith)
        print(json.dumps(run(args.atlas, args.label)))
        return
    print(f"{args.atlas.name}: {args.atlas.stat().st_size / 1e9:.1f} GB, {os.cpu_count()} cores\n")
    print("| Step | Load (s) | Select (s) | Whole process (s) | CPU (s) | Peak memory (GB) |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        # So that no step alone waits for the disk, or for the kernel to be compiled.
        measure("first", args.atlas, args.label, "off")
        loads = {}
        for step in STEPS:
            if step != "scanpy" or not args.no_scanpy:
                row, loads[step] = measure(step, args.atlas, args.label, cache)
                print(row, flush=True)
    print(f"\nThe pass takes {loads['first'] / loads['read']:.1f} times as long as reading alone.")


if __name__ == "__main__":
    main()
