"""What a crowding budget costs in how well the types are identified."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pandas as pd

from panelsmith.assays.fish.assay import fish_of
from panelsmith.assays.fish.crowding import budget_in_force, panel_load
from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.candidate import designed
from panelsmith.evaluation.evaluate import Evaluation, evaluate
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.values import Values
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import select


@dataclass(frozen=True, eq=False)
class BudgetCost:
    """Scores `within` the budget and `without` it, on the same folds, choosing anew in each.

    `load_within` and `load_without` are those of the most crowded type, for panels from all cells.
    """

    within: Evaluation
    without: Evaluation
    load_within: float
    load_without: float

    @property
    def cost(self) -> float:
        """The macro F1, as measured, that is given up; negative if the budget happens to help."""
        return self.without.as_measured.macro_f1 - self.within.as_measured.macro_f1

    @property
    def table(self) -> pd.DataFrame:
        """Each type's F1 both ways, the type that loses most first."""
        within, without = (one.as_measured.per_type["f1"] for one in (self.within, self.without))
        table = pd.DataFrame({"f1_within": within, "f1_without": without, "cost": without - within})
        return table.sort_values("cost", ascending=False).reset_index(names="cell_type")

    @property
    def verdict(self) -> str:
        if self.within.panels == self.without.panels:
            return "The budget costs nothing: each test chooses the same genes without it."
        within, without = self.within.as_measured, self.without.as_measured
        noise = max(within.spread, without.spread)
        judgement = (
            f"The difference is within the spread between tests ({noise:.3f})"
            if abs(self.cost) <= noise
            else f"The budget {'costs' if self.cost > 0 else 'gains'} {abs(self.cost):.3f}"
        )
        return (
            f"The score is {within.macro_f1:.3f} within the budget and {without.macro_f1:.3f} "
            f"without it, while the highest load goes from {self.load_within:,.0f} to "
            f"{self.load_without:,.0f} per 10,000. {judgement}."
        )


@public()
def budget_cost(
    data: Data,
    label: str | None,
    panel: Panel,
    *,
    values: Values = "auto",
    settings: EvaluationSettings | None = None,
    progress: Progress = silent,
) -> BudgetCost:
    """Cross-validate the way that a FISH panel was chosen, with its budget and without.

    Crowding itself is not simulated, so this is the price of the budget and not its benefit.

    Parameters
    ----------
    settings
        How the cells are split and scored.
    """
    reference = load_reference(data, label, values=values)
    fish, settings = fish_of(panel), settings or EvaluationSettings()
    if budget_in_force(reference, fish, panel.design) is None:
        raise PanelsmithError("No crowding budget applies to this panel. Set one to see its cost.")
    unbounded = replace(panel.design, assay=replace(fish, max_load=None))
    free = select(reference, unbounded, part(progress, 0, 0.1))
    return BudgetCost(
        within=evaluate(designed(reference, panel.design), settings, part(progress, 0.1, 0.55)),
        without=evaluate(designed(reference, unbounded), settings, part(progress, 0.55, 1)),
        load_within=float(panel_load(reference, panel, fish).totals.max()),
        load_without=float(panel_load(reference, free, fish_of(free)).totals.max()),
    )
