"""The user's choices about a sort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from panelsmith.assays.facs.assay import ANTIBODIES, Entries
from panelsmith.errors import PanelsmithError
from panelsmith.options import CommandLine, Names, check_inner_share, option, options

MAX_COLOURS = 50
COLOURS = CommandLine("--colours --colors")


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def _nested(edits: Any) -> Any:
    """By target and gate, from the command line's rows."""
    if not isinstance(edits, list):
        return edits
    return {t: {g.replace("−", "-"): v for of, g, v in edits if of == t} for t, _, _ in edits}


@options
class SortSettings:
    """The populations to sort, and how."""

    targets: Names = option(
        (), "Each gets its own tube. They share the colours.", CommandLine("--target", "TYPE")
    )
    colours: int = option(
        6, "Your fluorescence channels. Scatter needs none.", COLOURS, ge=1, le=MAX_COLOURS
    )
    reserved: int = option(1, "Colours kept for a viability dye or a reporter.", ge=0)
    purity_weight: float = option(0.5, "Near 0 favours recovery, and near 1 purity.")
    frequencies: Mapping[str, Annotated[float, BeforeValidator(_share)]] = option(
        {},
        "A target's share of the real sample, such as 0.05 or 5%. It corrects the purity.",
        CommandLine("--frequency", ("TYPE", "SHARE")),
    )
    tune_to_frequencies: bool = option(False, "Also choose the gates for those shares.")
    thresholds: Annotated[Mapping[str, Mapping[str, float]], BeforeValidator(_nested)] = option(
        {},
        "Move a gate, named by its marker in the file and its sign, such as CD56+.",
        CommandLine("--threshold", ("TYPE", "GATE", "VALUE")),
    )
    require: Entries = option((), "Markers that must be gated on. Each takes a colour.", ANTIBODIES)
    exclude: Entries = option(
        (),
        "Markers that you cannot buy, that activate the cells, or that digestion cuts.",
        ANTIBODIES,
    )
    dump: Entries = option(
        (), "Markers that the targets lack, to share one colour; 'auto' proposes them.", ANTIBODIES
    )
    usual_gates: bool = option(
        True,
        "Keep the routine lineage antigens, such as CD3, wherever the data bear them out. Off, "
        "only purity and recovery count.",
    )
    strategies: Mapping[str, str] = option(
        {},
        "Your own gates for a target, such as 'CD3+ CD4+ CD25 high CD127 low', to be scored too.",
        CommandLine("--strategy", ("TYPE", "GATES")),
    )
    donor: str | None = option(
        "auto", "The samples in each of which thresholds are set anew.", CommandLine(words="COLUMN")
    )
    cells_wanted: int = option(100_000, "How many cells of each target you need.", ge=1, le=10**12)
    prefer_antibodies: bool = option(True, "Use the file's antibody counts, not its RNA.", None)
    seed: int = option(0, "Picks the cells on which the gates are tested.", ge=0, le=2**32)

    def __post_init__(self) -> None:
        if self.reserved >= self.colours:
            raise PanelsmithError(
                f"With {self.reserved} of {self.colours} colours reserved, none is left for a "
                "marker. Add colours, or reserve fewer."
            )
        check_inner_share("purity_weight", self.purity_weight)
        for target, share in self.frequencies.items():
            check_inner_share(f"The frequency of {target}", share)
        if (total := sum(self.frequencies.values())) > 1 + 1e-9:
            raise PanelsmithError(f"The frequencies add up to {total:.1%}. Keep them within 100%.")

    @property
    def max_markers(self) -> int:
        return self.colours - self.reserved

    @property
    def proposes_dump(self) -> bool:
        return [entry.lower() for entry in self.dump] == ["auto"]

    @property
    def dumped(self) -> Sequence[str]:
        """The markers that the user has put in the dump channel."""
        return () if self.proposes_dump else self.dump

    def for_search(self) -> SortSettings:
        """Without what changes the figures but not the choice of gates."""
        frequencies = self.frequencies if self.tune_to_frequencies else {}
        return replace(self, frequencies=frequencies, thresholds={}, strategies={}, cells_wanted=1)

    def frequencies_of(self, targets: Sequence[str]) -> dict[str, float]:
        """Those entered for these targets. Any others belong to types since merged or dropped."""
        return {name: share for name, share in self.frequencies.items() if name in targets}
