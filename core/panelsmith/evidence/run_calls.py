"""The calls of a run's cells and the verdicts on its probes, and the tables that follow."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from panelsmith.evidence.calls import DOUBLET, TOO_CLOSE, Caller
from panelsmith.evidence.decision import NEITHER, UNDECIDED
from panelsmith.evidence.neighbours import sections_of
from panelsmith.evidence.probes import ProbeCounts
from panelsmith.evidence.query import Query, RunGenes
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.evidence.subject import cell_name
from panelsmith.progress import Progress, silent
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference

if TYPE_CHECKING:
    from anndata import AnnData

OUTCOMES = ("firm", "lineage only", "doublet", "no type", "unnamed")
CONFUSED_SHARE, CONFUSED_CELLS = 0.05, 10


@dataclass(frozen=True, eq=False)
class RunCalls:
    """`table` has one row a cell, and `probes` one a gene.

    The `caller` names cells by the `matched` genes at the positions `used`. It learned from the
    cells at `rows`, whose counts are in `learning`.
    """

    table: pd.DataFrame
    probes: pd.DataFrame
    reference: Reference
    query: Query
    settings: InspectorSettings
    matched: RunGenes
    used: np.ndarray
    caller: Caller
    rows: np.ndarray
    learning: ProbeCounts

    @property
    def genes(self) -> list[str]:
        """The genes that count in the calls."""
        return list(self.probes.index[self.used])

    @property
    def missing(self) -> tuple[str, ...]:
        """The markers that the run did not measure."""
        return self.matched.missing

    @property
    def left_out(self) -> list[str]:
        """The probes that the calls ignore: the faulty ones, and those that the user left out."""
        return list(self.probes.index[~self.probes["trusted"]])

    @property
    def fits(self) -> bool:
        """Whether enough cells resemble the reference's types to judge probes by them."""
        return self.caller.fits

    @cached_property
    def outcomes(self) -> np.ndarray:
        return outcomes_of(self.table)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Cells by their best type and by outcome."""
        types = pd.Index(self.reference.types, name="type")
        cells = np.zeros((len(types), len(OUTCOMES)), dtype=int)
        np.add.at(cells, (types.get_indexer(self.table["best_type"]), self.outcomes), 1)
        return pd.DataFrame(cells, types, list(OUTCOMES))

    @property
    def shares(self) -> pd.DataFrame:
        """`counts`, with each type's share of the cells that are named, and of the reference."""
        named, sizes = self.counts[list(OUTCOMES[:2])].sum(axis=1), self.reference.summary.sizes
        in_run = named / max(named.sum(), 1)
        return self.counts.assign(share=in_run, share_in_reference=sizes / sizes.sum())

    def by_type(self, gene: str) -> pd.DataFrame:
        """A probe's mean count in each type here, and in the reference scaled to a usual probe."""
        column, counts = self.probes.index.get_loc(gene), self.learning.counts
        profiles = self.learning.profiles
        cells = pd.Series(counts[:, column]).groupby(self.caller.best)
        means = cells.mean()
        usual = np.median(counts.sum(axis=0) / (cells.size() @ profiles[means.index]))
        levels = pd.DataFrame({"run": means, "expected": usual * profiles[means.index, column]})
        return levels.set_axis(pd.Index(self.reference.types, name="type")[means.index])

    @cached_property
    def confused(self) -> pd.DataFrame:
        """Pairs of types with many cells too close to call, and their share of the two's cells."""
        table = self.table[self.table["verdict"] != NEITHER]
        close = table.loc[table["reason"] == TOO_CLOSE, ["best_type", "runner_up"]].to_numpy()
        pairs = pd.DataFrame(np.sort(close, axis=1), columns=["a", "b"])
        pairs = pairs.groupby(["a", "b"]).size().reset_index(name="cells")
        sizes = table["best_type"].value_counts().reindex(self.reference.types, fill_value=0)
        pairs["share"] = pairs["cells"] / (pairs["a"].map(sizes) + pairs["b"].map(sizes))
        many = (pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= CONFUSED_CELLS)
        return pairs[many].sort_values("share", ascending=False, kind="stable", ignore_index=True)

    def against(self, column: str) -> pd.DataFrame:
        """Cells by a column of the run's own labels (rows) and by our `group` (columns)."""
        theirs = read_labels(self.query.source.obs, column)
        crossed = pd.crosstab(theirs, self.table["group"].to_numpy())
        order = pd.Index([*self.reference.lineages.names, *OUTCOMES]).intersection(crossed.columns)
        return crossed[order].rename_axis(index=column, columns=None)

    @property
    def groups(self) -> pd.DataFrame:
        """Each cell's `cell_id` and `group`. Xenium Explorer needs `explorer_tables` of regions."""
        return pd.DataFrame({"cell_id": self.table.index, "group": self.table["group"].to_numpy()})

    @cached_property
    def regions(self) -> dict[str, np.ndarray]:
        """The rows of each folder that the run was joined from, by the prefix of their ids."""
        obs = self.query.source.obs
        parts = obs.groupby(obs["sample"].to_numpy(dtype=str)).indices if "sample" in obs else {}
        ids = obs.index.astype(str)
        is_joined = all(ids[rows].str.startswith(f"{name}_").all() for name, rows in parts.items())
        return parts if parts and is_joined else {"": np.arange(len(obs))}

    def explorer_tables(self, column: str = "group") -> dict[str, pd.DataFrame]:
        """For each region, a column of the table under the instrument's own cell ids."""
        tables = {}
        for name, rows in self.regions.items():
            ids = self.table.index[rows].astype(str).str.removeprefix(f"{name}_" if name else "")
            groups = self.table[column].to_numpy()[rows]
            tables[name] = pd.DataFrame({"cell_id": ids, "group": groups})
        return tables

    def to_anndata(self) -> AnnData:
        """The run with its calls. A column of its own that has one of our names gets `_in_file`."""
        from anndata import AnnData  # Slow to import.

        source, ours = self.query.source, self.table.reset_index(drop=True)
        theirs = source.obs.rename(columns={name: f"{name}_in_file" for name in ours})
        obs = pd.concat([theirs.reset_index(drop=True), ours], axis=1)
        for name in obs.select_dtypes(include=[object, "string"]):
            obs[name] = pd.Categorical(obs[name].astype(object).map(str, na_action="ignore"))
        obs.index, obs.attrs = pd.Index(source.obs.index.astype(str), dtype=object, name=None), {}
        var = pd.DataFrame(index=pd.Index(self.query.genes.names, dtype=object))
        run = AnnData(source.layers[self.query.layer].matrix.rows(slice(None)), obs, var)
        if source.xy is not None:
            run.obsm["spatial"] = source.xy
        return run

    @cached_property
    def sections(self) -> dict[str, np.ndarray]:
        """The rows of each section's cells; nothing if the run has no positions."""
        return sections_of(self.query.source)

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each cell's best type; 0 if it is empty or fits no single type."""
        is_open = (self.table["verdict"] != NEITHER) & (self.table["markers_detected"] > 0)
        return np.where(is_open, self.table["probability"], 0)

    def cell_id(self, row: int) -> str:
        """What the inspector calls a cell."""
        return cell_name(self.query.source, row)

    def gene_values(self, gene: str, progress: Progress = silent) -> np.ndarray:
        """One probe in every cell, as stored."""
        column = self.matched.probes[[self.probes.index.get_loc(gene)]]
        return np.concatenate(list(self.query.chunks(column, progress, "Reading"))).ravel()


def outcomes_of(table: pd.DataFrame) -> np.ndarray:
    """Each cell's place in OUTCOMES."""
    named = [table["reason"] == "", table["lineage"] != UNDECIDED]
    return np.select([*named, table["reason"] == DOUBLET, table["verdict"] == NEITHER], range(4), 4)
