"""The user's choices about a sort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from panelsmith.errors import PanelsmithError
from panelsmith.options import as_names, check_inner_share, check_number, check_whole, settle

MOST_COLOURS = 50


@dataclass(frozen=True)
class SortSettings:
    """The populations to sort, and how.

    Of the `colours`, `reserved` go to a viability dye, a dump channel and the like. `purity_weight`
    runs from near 0 (keep every target cell) to near 1 (let nothing else through). `frequencies`
    are the targets' shares of the real sample: they correct the purity and, with
    `tune_to_frequencies`, steer the choice of gates too. `thresholds` are the edited ones, by
    target and gate, as in {"NK": {"CD56+": 30}}. `exclude` lists markers not to use. With
    `prefer_antibodies`, a file's antibody counts are used even if its RNA is loaded. `seed` picks
    the held-out cells.
    """

    targets: tuple[str, ...] = ()
    colours: int = 6
    reserved: int = 1
    purity_weight: float = 0.5
    frequencies: Mapping[str, float] = field(default_factory=dict)
    tune_to_frequencies: bool = False
    thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    prefer_antibodies: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        settle(
            self,
            targets=as_names(self.targets),
            exclude=as_names(self.exclude),
            frequencies={str(target): share for target, share in self.frequencies.items()},
            thresholds={str(target): edits for target, edits in self.thresholds.items()},
        )
        check_whole("colours", self.colours, 1, MOST_COLOURS)
        check_whole("reserved", self.reserved, 0, MOST_COLOURS)
        check_whole("seed", self.seed, 0, 2**32)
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
        for edits in self.thresholds.values():
            for gate, value in edits.items():
                check_number(f"The threshold of {gate}", value)

    @property
    def max_markers(self) -> int:
        return self.colours - self.reserved

    def for_search(self) -> SortSettings:
        """Without what changes the figures but not the choice of gates."""
        frequencies = self.frequencies if self.tune_to_frequencies else {}
        return replace(self, frequencies=frequencies, thresholds={})

    def frequencies_of(self, targets: Sequence[str]) -> dict[str, float]:
        """Those entered for these targets. Any others belong to types since merged or dropped."""
        return {name: share for name, share in self.frequencies.items() if name in targets}
