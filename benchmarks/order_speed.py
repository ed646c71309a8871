"""CPU seconds from a chosen panel to its order and its report, for Xenium and for RNAscope.

    python benchmarks/order_speed.py [FILE...] [--label COLUMN]

Without a file, the reference is simulated: 300 types of 60 cells, and 3,000 genes.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

from evaluation_speed import many_types

import panelsmith as ps


def show(step: str, work: Callable[..., object], *arguments: object) -> None:
    start = time.process_time()
    work(*arguments)
    print(f"  {step:<24}{time.process_time() - start:>7.2f}", flush=True)


def time_steps(reference: ps.Reference) -> None:
    panel = ps.select_panel(reference, m=300, assay=ps.Fish())
    show("checklist, 300 genes", ps.check_order, reference, None, panel)
    show("order", ps.order_bundle, reference, None, panel)
    show("report", ps.panel_report, reference, panel)
    for m in (4, 12, 48):
        panel = ps.select_panel(reference, m=m, assay=ps.Fish(platform="rnascope"))
        show(f"plan, {m} genes", ps.plan_imaging, reference, panel)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--label", default="cell_type")
    args = parser.parse_args()
    for file in args.files or [None]:
        print(file.stem if file else "300 simulated types")
        time_steps(ps.load_reference(file or many_types(300, 60), args.label))
