"""Do the guide's tasks in a real browser, and take its pictures and the README's.

    python benchmarks/guide_pictures.py [TASK ...] [--theme dark] [--out FOLDER] [--command PATH]

Needs the test extra and Chromium. Each task goes as far as its downloads, and fails if a step of
the guide cannot be done. Without --out, the pictures in docs/ are replaced.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import pandas as pd
from PIL import Image

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
dashboard = import_module("dashboard")

HEIGHT, MARGIN, MOST_BYTES = 2200, 8, 150_000
FISH = "FISH (Xenium, MERSCOPE, RNAscope…)"
BASE = ["PTPRC", "CD3E", "CD4", "CD8A", "MS4A1", "CD14", "CD68", "KLRD1"]
CONTRADICTORY = "simulated-168"
ELEMENT = '[data-testid="stElementContainer"]:visible'


@dataclass(frozen=True)
class Camera:
    """Saves parts of a tab's page under `folder`, which is laid out like docs/."""

    tab: Any
    folder: Path

    def take(self, name: str, first: str, last: str) -> None:
        """The page without its menu, from the element with one text to that with another."""
        self._rest()
        top, bottom = self._box(first), self._box(last)
        column = self.tab.main.get_by_test_id("stVerticalBlock").first.bounding_box()
        clip = {
            "x": column["x"] - MARGIN,
            "y": top["y"] - MARGIN,
            "width": column["width"] + 2 * MARGIN,
            "height": bottom["y"] + bottom["height"] - top["y"] + 3 * MARGIN,
        }
        self._save(f"guide/pictures/{name}.png", clip)

    def take_window(self, name: str, height: int) -> None:
        self._rest()
        self._save(f"{name}.png", {"x": 0, "y": 0, **self.tab.page.viewport_size, "height": height})

    def _rest(self) -> None:
        """No tooltip, toolbar or focus ring shows."""
        self.tab.page.mouse.move(self.tab.page.viewport_size["width"] - 1, HEIGHT - 1)
        self.tab.page.evaluate("document.activeElement.blur()")
        self.tab.settle()

    def _box(self, text: str) -> dict[str, float]:
        return self.tab.main.locator(ELEMENT).filter(has_text=text).first.bounding_box()

    def _save(self, name: str, clip: dict[str, float]) -> None:
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        image = Image.open(BytesIO(self.tab.page.screenshot(clip=clip))).convert("RGB")
        image.save(file, optimize=True)
        if file.stat().st_size > MOST_BYTES:
            image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(file, optimize=True)
        assert file.stat().st_size <= MOST_BYTES, f"{file} is too large"
        print(f"{file}: {file.stat().st_size / 1000:.0f} kB", flush=True)


def first_panel(tab: Any, camera: Camera) -> None:
    tab.open().shows("With 25 genes")
    camera.take_window("design", 768)
    tab.go("reference")
    camera.take("reference", "labelled cells", "The cells that genes are chosen on")
    assert len(tab.go("order").download("Plain list").split()) == 25


def xenium(tab: Any, camera: Camera) -> None:
    tab.open("experiment").press(FISH).click("Base panel and vendor's list", "tab")
    tab.fill("Base panel", ", ".join(BASE)).shows(f"{len(BASE)} matched")
    camera.take("xenium-base", "Not decided", "may turn out to have no probes")

    tab.go("design").fill("Type a number", 50).shows("With 50 genes")
    tab.go("check")
    camera.take("xenium-verdict", "should identify", "Judged from the panel's own counts")

    first = tab.go("order").download("Plain list").decode().split()
    tab.click("Prepare the order")
    camera.take("xenium-order", "on top of your base panel", "Designable genes. ")

    tab.go("design").click(f"Veto {first[0]}").shows("49 of 50 genes stay")
    tab.go("order").click("Prepare the order")
    with ZipFile(BytesIO(tab.download("Download the order"))) as order:
        genes = set(pd.read_csv(order.open("xenium_gene_list.csv"))["Gene"])
    assert len(genes) == 50 and not genes & {first[0], *BASE}


def custom(tab: Any, camera: Camera) -> None:
    tab.open("reference").choose("Choose a sample", "Human pancreas")
    tab.page.set_viewport_size({"width": 1366, "height": 900})
    tab.go("design").fill("Type a number", 100).click("Swap GCG").shows("Stand-ins")
    camera.take_window("guide/pictures/custom-table", 900)
    tab.click("Swap for").shows("99 of 100 genes stay")
    assert "GCG" not in set(pd.read_excel(BytesIO(tab.download("Excel workbook")))["gene"])


def rnascope(tab: Any, camera: Camera) -> None:
    tab.open("reference").choose("Choose a sample", "Human pancreas")
    tab.go("experiment").press(FISH).press("RNAscope")
    tab.choose("Types that you are after", "beta", "delta").shows("has a clear marker")
    camera.take("rnascope-markers", "MERSCOPECosMx", "A good marker is")

    tab.go("order")
    camera.take("rnascope-order", "Rounds and channels", "Each gene is scaled")
    with ZipFile(BytesIO(tab.download("Download the order"))) as order:
        assert {"INS", "SST", "dapB"} <= set(pd.read_csv(order.open("probes.csv"))["gene"])
    assert b"Hs-INS" in tab.download("Sheet for the bench")


def sort(tab: Any, camera: Camera) -> None:
    tab.open("sort").choose("Populations to sort", "NK", "B").fill("Colours", 6).shows("hypothesis")
    camera.take("sort-tree", "Populations to sort", "Live single cells")
    camera.take("sort-gates", "other cells", " above")

    tab.fill("Cells you need", 50_000).shows("50,000")
    tab.fill("Score my own strategy for NK", "CD3- CD16+").shows("Your strategy")
    camera.take("sort-figures", "Cells you need", "Printable page")
    assert "hypothesis" in tab.download("Printable page").decode()


def run(tab: Any, camera: Camera) -> None:
    tab.open("run").click("Try a simulated run").shows("failed (CD8B)")
    camera.take("run-tissue", "is simulated", "Click a cell")
    tab.click("Probes", "tab").shows("unspecific")
    camera.take("run-probes", "negative controls", "A sound probe")

    tab.press("Cell inspector").click("Next contradictory cell").shows("two cells in one")
    tab.fill("Cell, in simulated_run.h5ad", CONTRADICTORY)
    tab.shows("It is B").shows("despite IL32").shows("may have spilled over")
    camera.take("run-cell", "Cell, in simulated_run.h5ad", "Taken at face value")

    tab.press("Your run").click("Version 2", "tab").shows("drops BANK1 and CD8B")
    tab.click("Make version 2 my panel").shows("This is your panel now")
    assert len(pd.read_csv(BytesIO(tab.download("Table of all")))) > 2000
    assert not {b"BANK1", b"CD8B"} & set(tab.go("order").download("Plain list").split())


TASKS: dict[str, Callable[[Any, Camera], None]] = {
    "first-panel": first_panel,
    "xenium": xenium,
    "custom": custom,
    "rnascope": rnascope,
    "sort": sort,
    "run": run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}; or all")
    parser.add_argument("--theme", choices=["light", "dark"], default="light")
    parser.add_argument("--out", type=Path, default=ROOT / "docs", metavar="FOLDER")
    parser.add_argument("--command", metavar="PATH", help="an installed panelsmith to drive")
    args = parser.parse_args()
    if unknown := [name for name in args.tasks if name not in TASKS]:
        parser.error(f"no task is called {unknown[0]}; choose from {', '.join(TASKS)}")
    command = [sys.executable, "-m", "panelsmith"]
    if args.command:
        found = shutil.which(args.command) or parser.error(f"{args.command} is not a program")
        command = [str(Path(found).absolute())]
        os.environ.pop("PYTHONPATH", None)  # It could lead back to the checkout.

    with (
        TemporaryDirectory() as elsewhere,
        dashboard.serve(command=command, cwd=elsewhere if args.command else ROOT) as url,
        dashboard.chromium() as browser,
    ):
        for name in args.tasks or TASKS:
            tab = dashboard.Tab(browser, url, theme=args.theme, height=HEIGHT)
            TASKS[name](tab, Camera(tab, args.out))
            tab.page.close()


if __name__ == "__main__":
    main()
