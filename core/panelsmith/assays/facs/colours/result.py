"""A panel's colours, its risky pairs and its control tubes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from panelsmith.assays.facs.colours.assign import SIMILAR, ColourProblem
from panelsmith.assays.facs.colours.dyes import dye_named, dye_table
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.colours.stains import DUMP, LIVE_DEAD, Stain
from panelsmith.assays.facs.reagents import colour_key

RISKS = CLASH, SPREAD, LOOK_ALIKE = "cannot be told apart", "spreading", "similar spectra"
SAME_CELLS = 0.25  # Two markers meet if this share of some type carries both.
RISKY_LOSS = 0.5  # Spreading is a risk if it takes this much of a marker's stain index,
AMPLE_INDEX = 8.0  # and leaves less than a dim antigen has with a dye of middling brightness.
BRIGHTNESS = ("very dim", "dim", "medium", "bright", "very bright")
BANDS = (0, 410, 490, 560, 595, 640, 685, 745, 1000)


@dataclass(frozen=True, eq=False)
class ColourResult:
    """`dyes` has, for each colour that could be modelled, its row in the table of dyes."""

    settings: ColourSettings
    stains: tuple[Stain, ...]
    antigens: pd.DataFrame
    problem: ColourProblem
    dyes: pd.Series
    from_protein: bool

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a reagent: its `marker`, `fluorophore` and `detector`, the `antigen`'s density,
        the `dye`'s brightness, its `source` (fixed, owned or to buy) and whether it is `dump`ed."""
        optics, rows = self.problem.optics, []
        for stain in self.stains:
            name = detector = brightness = ""
            if (row := self.dyes.get(stain.colour)) is not None:
                name = dye_table().index[row]
                detector = optics.detectors.index[optics.detector[row]]
                brightness = BRIGHTNESS[dye_table()["brightness"][name] - 1]
            owned = [dye for dye in stain.owned if name and dye_named(dye) == name]
            source = "fixed" if stain.fixed else "owned" if owned else "to buy"
            density, dumped = self.antigens["density"][stain.colour], stain.colour == DUMP
            if dye := stain.fixed or next(iter(owned), name):
                rows.append((stain.marker, dye, detector, density, brightness, source, dumped))
        columns = ["marker", "fluorophore", "detector", "antigen", "dye", "source", "dump"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def colours(self) -> pd.DataFrame:
        """As `table`, by colour: the dump channel is one row."""
        colour = self.table["marker"].mask(self.table["dump"], DUMP)
        return self.table.groupby(colour, sort=False).first()

    def reagent(self, colour: str) -> str:
        """Such as 'CD4 APC'."""
        dye = self.colours["fluorophore"][colour]
        return dye if colour in dye else f"{colour} {dye}"

    @property
    def complexity(self) -> float:
        """The condition number of the dyes' modelled signatures."""
        signatures = self.problem.optics.signatures[self.dyes.to_numpy()]
        return float(np.linalg.cond(signatures)) if len(signatures) else 1.0

    @cached_property
    def risks(self) -> pd.DataFrame:
        """The risky pairs, worst first. With spreading, `first` takes the share `loss` of the stain
        index of `second`."""
        problem, dyes, names = self.problem, self.dyes.to_numpy(), self.dyes.index
        background, spread = (part[0] for part in problem.noise(dyes[None]))
        loss = 1 - np.sqrt(background[:, None] / (background[:, None] + spread))
        signal = problem.levels * problem.optics.brightness[dyes]
        weak = signal / np.sqrt(background + spread.sum(axis=1)) < AMPLE_INDEX
        harm, reagents, rows = loss * weak[:, None], [*map(self.reagent, names)], []
        clashes = problem.optics.clashes(dyes[:, None], dyes)
        for pair in combinations(range(len(dyes)), 2):
            i, j = pair if harm[pair[::-1]] >= harm[pair] else pair[::-1]
            similarity = problem.optics.similarity[dyes[i], dyes[j]]
            meet = max(problem.overlap[i, j], problem.overlap[j, i]) >= SAME_CELLS
            kinds = [clashes[i, j], harm[j, i] >= RISKY_LOSS, similarity >= SIMILAR]
            # Dead and dumped cells are discarded together, so the two may share a detector.
            if any(kinds) and {names[i], names[j]} != {DUMP, LIVE_DEAD}:
                risk, lost = RISKS[kinds.index(True)], np.nan if clashes[i, j] else loss[j, i]
                rows.append((risk, reagents[i], reagents[j], similarity, meet, lost))
        unread = self.colours["fluorophore"][self.colours["detector"] == ""].map(colour_key)
        rows += [
            (CLASH, self.reagent(first), self.reagent(second), 1.0, True, np.nan)
            for first, second in combinations(unread.index, 2)
            if unread[first] == unread[second]
        ]
        rows.sort(key=lambda row: (RISKS.index(row[0]), -np.nan_to_num(row[-1])))
        columns = ["risk", "first", "second", "similarity", "same_cells", "loss"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def controls(self) -> pd.DataFrame:
        """The tubes to prepare: unstained, a single stain of each colour, FMOs and the sample."""
        rows = [("Unstained", "unstained", "Cells alone, treated as the sample is")]
        for colour, dye in self.colours["fluorophore"].items():
            carrier = "Beads or cells, with the lot that stains the sample"
            if colour == LIVE_DEAD:
                carrier = "Cells, half of them killed by heat"
            elif dye == colour:
                carrier = "Unstained cells that have the reporter"
            rows.append((self.reagent(colour), "single stain", carrier))
        rows += [
            (f"FMO {colour}", "FMO", f"Cells, with every stain but {self.reagent(colour)}")
            for colour in self.colours.index
            if self.antigens["needs_fmo"][colour]
        ]
        rows.append(("Full stain", "sample", "Cells, with every stain"))
        return pd.DataFrame(rows, columns=["tube", "kind", "contents"])

    @property
    def grid(self) -> pd.DataFrame:
        """Lasers across and emission down, with what each detector reads. Dyes in one row spread
        into one another most. A spectral cytometer shows only each dye's peak detector."""
        optics, held = self.problem.optics, self.colours["detector"]
        reads = {name: " + ".join(map(self.reagent, held.index[held == name])) for name in held}
        detectors = optics.detectors[optics.detectors.index.isin(reads) | (not optics.spectral)]
        labels = [f"{low}–{high} nm" for low, high in pairwise(BANDS)]
        labels[0], labels[-1] = f"under {BANDS[1]} nm", f"over {BANDS[-2]} nm"
        cells = detectors.index.to_series().map(lambda name: f"{name}: {reads.get(name, 'free')}")
        band = pd.cut(detectors["centre"], BANDS, labels=labels).rename("emission")
        groups = cells.groupby([band, detectors["laser"]], observed=True)
        table = groups.agg("; ".join).unstack(fill_value="")
        return table.rename(columns="{} nm laser".format).rename_axis(columns=None).reset_index()
