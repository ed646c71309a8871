"""What the crowding budget costs in accuracy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pandas as pd

from panelsmith.assays.fish.checklist import fish_of
from panelsmith.assays.fish.crowding import budget_in_force, panel_load
from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.evaluate import Evaluation, cross_validate
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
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
        """The macro F1 that is given up; negative if the budget happens to help."""
        return self.without.macro_f1 - self.within.macro_f1

    @property
    def table(self) -> pd.DataFrame:
        """Each type's F1 both ways, the type that loses most first."""
        within, without = self.within.per_type["f1"], self.without.per_type["f1"]
        table = pd.DataFrame({"f1_within": within, "f1_without": without, "cost": without - within})
        return table.sort_values("cost", ascending=False).reset_index(names="cell_type")

    @property
    def verdict(self) -> str:
        if self.within.panels == self.without.panels:
            return (
                "The budget costs nothing: every fold chooses the same genes without it "
                f"(held-out F1 {self.within.macro_f1:.3f})."
            )
        noise = max(self.within.spread, self.without.spread)
        judgement = (
            f"The difference is within the spread between folds ({noise:.3f})"
            if abs(self.cost) <= noise
            else f"The budget {'costs' if self.cost > 0 else 'gains'} {abs(self.cost):.3f}"
        )
        return (
            f"Held-out F1 is {self.within.macro_f1:.3f} at a load of {self.load_within:,.0f}, and "
            f"{self.without.macro_f1:.3f} without the budget, at {self.load_without:,.0f}. "
            f"{judgement}."
        )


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
    """
    reference, fish = load_reference(data, label, values=values), fish_of(panel)
    if budget_in_force(reference, fish) is None:
        raise PanelsmithError("No crowding budget applies to this panel. Set one to see its cost.")
    split = (settings or EvaluationSettings()).split

    def score(design: Design, progress: Progress) -> Evaluation:
        return cross_validate(reference, progress=progress, **split, **vars(design))

    unbounded = replace(panel.design, assay=replace(fish, max_load=None))
    free = select(reference, unbounded, part(progress, 0, 0.1))
    return BudgetCost(
        within=score(panel.design, part(progress, 0.1, 0.55)),
        without=score(unbounded, part(progress, 0.55, 1)),
        load_within=float(panel_load(reference, panel, fish).totals.max()),
        load_without=float(panel_load(reference, free, fish).totals.max()),
    )
