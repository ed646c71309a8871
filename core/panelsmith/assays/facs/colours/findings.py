"""Sentences about a plan of colours."""

from __future__ import annotations

import re

from panelsmith.assays.facs.colours.cytometers import presets
from panelsmith.assays.facs.colours.dyes import dye_named
from panelsmith.assays.facs.colours.result import CLASH, SPREAD, ColourResult
from panelsmith.assays.facs.colours.stains import DUMP, LIVE_DEAD
from panelsmith.errors import counted, name_all


class ColourPlan(ColourResult):
    """A panel's colours (`table`), `grid`, `risks` and `controls`, and the verdict on them."""

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        title = presets().get(self.settings.cytometer, {}).get("title", "custom layout")
        panel = f"{counted(len(self.colours), 'colour')} on a {title}"
        if clashes := int((self.risks["risk"] == CLASH).sum()):
            return f"{panel} will not work: {counted(clashes, 'pair')} cannot be told apart."
        risks = counted(len(self.risks), "risky pair") if len(self.risks) else "no risky pair"
        if unread := int((self.colours["detector"] == "").sum()):
            return f"{panel}: {unread} cannot be placed, and the others have {risks}."
        if self.problem.optics.spectral:
            risks += f" and a complexity of {self.complexity:.1f}"
        return f"{panel}: {risks}, by our model of the dyes."

    @property
    def warnings(self) -> list[str]:
        """What should be mended, or could not be checked."""
        cause = "have the same spectrum" if self.problem.optics.spectral else "share a detector"
        lines = []
        for pair in self.risks.to_dict("records"):
            both = f"{pair['first']} and {pair['second']}"
            if pair["risk"] == CLASH:
                lines.append(f"{both} {cause}. Get one in another colour, unless they are a dump.")
            elif pair["risk"] == SPREAD:
                lines.append(f"{pair['first']} spreads into {pair['second']}, and may hide it.")
            elif pair["same_cells"]:
                lines.append(f"{both} have similar spectra, and are on the same cells.")
        faint = self.colours.query("antigen == 'dim' and dye in ('dim', 'very dim')").index
        if len(faint):
            reagents = name_all(map(self.reagent, faint))
            lines.append(f"A dim antigen on a dim dye may not stand out: {reagents}.")
        for colour, dye in self.colours["fluorophore"][self.colours["detector"] == ""].items():
            fault = "No detector here suits" if dye_named(dye) else "Our table of dyes lacks"
            lines.append(f"{fault} {dye}, so {colour} is left out of the check and the grid.")
        dumped = self.table[self.table["dump"]]
        if len({dye_named(dye) or dye for dye in dumped["fluorophore"]}) > 1:
            reagents = name_all(dumped["marker"] + " " + dumped["fluorophore"])
            lines.append(f"A dump channel needs one fluorophore, but you have {reagents}.")
        if self.stains[-1].colour == LIVE_DEAD and LIVE_DEAD not in self.colours.index:
            lines.append("No detector is left for a viability dye. Dead cells bind any antibody.")
        named = [*self.settings.fixed, *self.settings.levels]
        if idle := [name for name in named if not any(one.is_called(name) for one in self.stains)]:
            lines.append(f"Given a dye or a density, but not in this panel: {name_all(idle)}.")
        return lines

    @property
    def notes(self) -> list[str]:
        """What the plan rests on, and advice for the bench."""
        lines = [
            "The spectra and brightness of the dyes are model-labelled, not measured. We know no "
            "catalogues or clones: check that each conjugate is sold, and titrate it."
        ]
        if self.settings.cytometer in presets():
            lines.append("This is the usual layout. Yours may differ: ask your core for it.")
        if not self.from_protein:
            lines.append(
                "The reference has RNA only, so densities are judged from it and from what is "
                "known of routine antigens, and no valley can be seen."
            )
        antibodies = [one for one in self.stains if one.marker not in (LIVE_DEAD, DUMP, one.fixed)]
        if absent := [one.marker for one in antibodies if not one.feature]:
            lines.append(f"Not in the reference, so taken to be on every cell: {name_all(absent)}.")
        bought = set(self.table["marker"][self.table["source"] == "to buy"])
        replaced = [one for one in self.stains if one.owned and one.marker in bought]
        if unused := [f"{one.marker} {'/'.join(one.owned)}" for one in replaced]:
            lines.append(
                "Owned, but not used, as the dye clashes with another, suits no detector or is not "
                f"in our table: {name_all(unused)}."
            )
        dyes = self.colours["fluorophore"].map(dye_named)
        if sum(bool(re.match(r"BU?V|BB|Super Bright", dye)) for dye in dyes) > 1:
            lines.append("Polymer dyes, such as BV and BUV, stick together: use their buffer.")
        return lines
