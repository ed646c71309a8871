"""CPU seconds from a chosen panel to its order, for Xenium and for RNAscope.

python benchmarks/order_speed.py FILE... [--label COLUMN]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import panelsmith as ps


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def timings(reference: ps.Reference) -> dict[str, float]:
    panel = ps.select_panel(reference, m=300, assay=ps.Fish())
    found = {
        "checklist, 300 genes": seconds(partial(ps.check_order, reference, None, panel)),
        "order without backups": seconds(
            partial(ps.order_bundle, reference, None, panel, backups=0)
        ),
        "whole order": seconds(partial(ps.order_bundle, reference, None, panel)),
    }
    for m in (4, 12, 48):
        panel = ps.select_panel(reference, m=m, assay=ps.Fish(platform="rnascope"))
        ps.plan_imaging(reference, panel)  # The first plan also imports the solver.
        found[f"plan, {m} genes"] = seconds(partial(ps.plan_imaging, reference, panel))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--label", default="cell_type")
    args = parser.parse_args()
    for file in args.files:
        print(file.stem)
        for step, spent in timings(ps.load_reference(file, args.label)).items():
            print(f"  {step:<26}{spent:>7.2f}", flush=True)
