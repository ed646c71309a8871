"""A plan of rounds and channels in words, as two grids, and as a sheet for the bench."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from panelsmith.assays.fish.imaging import ON_SHARE, ImagingPlan, Risk
from panelsmith.assays.fish.kits import KITS
from panelsmith.errors import counted, name_all
from panelsmith.files.write import to_csv
from panelsmith.parameters import public
from panelsmith.report.html_page import fill_template

# The colours in which channels are usually shown, each up to this emission in nm.
DISPLAY_COLOURS = {490: "#56B4E9", 550: "#22C55E", 600: "#F2B705", 640: "#F2643B", 730: "#E363DC"}
INFRARED = "#A8B4C8"
LEVELS_HELP = (
    "Each gene is scaled to its brightest cell type in the reference. A faint signal may be RNA "
    "that leaked from other cells during sequencing, which a section will not show."
)
SHARED_FACTS = (
    "The controls are those that RNAscope's vendor advises; the three positive genes are "
    "unverified. Tissue glows most in green (second-hand), and most cameras are weak at 750 nm "
    "(unverified)."
)


def plan_headline(plan: ImagingPlan) -> str:
    """The kit, the size and the number of risks."""
    risks = f"{counted(len(plan.risks), 'risk')} to know of" if plan.risks else "No risk was found"
    return f"{counted(len(plan.table), 'gene')} with {plan.layout.title}. {risks}."


def _risk_sentence(plan: ImagingPlan, risk: Risk) -> str:
    """What may go wrong, and what would help."""
    gene = plan.table.set_index("gene").loc[risk.gene]
    if risk.kind == "background":
        return (
            f"{risk.gene} is dim ({gene['brightness']:.1f} {plan.unit}) and in {gene['channel']}, "
            "where tissue glows or the camera is weak. Compare it with the negative control, or "
            "use another channel or round."
        )
    if risk.kind == "bleed":
        return (
            f"{risk.other} is {risk.ratio:,.0f} times brighter than {risk.gene} in "
            f"{risk.cell_type}, and in the next channel, so it may show as {risk.gene}. Weaken "
            f"{risk.other}'s signal, and image a slide with {risk.other} alone."
        )
    return (
        f"{risk.gene} and {risk.other} are to be read together, but are in different rounds. You "
        "can compare them only after aligning the images."
    )


def plan_warnings(plan: ImagingPlan) -> list[str]:
    """Each risk, then what was assumed."""
    warnings = [*(_risk_sentence(plan, risk) for risk in plan.risks), *plan.notes]
    return warnings if plan.proven else [*warnings, "With so many genes a better plan may exist."]


def plan_facts(plan: ImagingPlan) -> str:
    """What the plan takes for granted about the kit, and how sure each fact is."""
    return f"{plan.layout.kit.facts} {SHARED_FACTS}"


def imaging_grid(plan: ImagingPlan, grid: str) -> str:
    """HTML for the grid of "places", or for that of each type's "levels"."""
    colours = {
        channel: next((shade for most, shade in DISPLAY_COLOURS.items() if nm <= most), INFRARED)
        for channel, nm in zip(plan.layout.channels, plan.layout.emission, strict=True)
    }
    return fill_template(
        "imaging_grids.html",
        {"word": lambda level: "on" if level >= 0.5 else "weak" if level >= ON_SHARE else ""},
        plan=plan,
        grid=grid,
        colours=colours,
        places={(row.round, row.channel): row for row in plan.table.itertuples()},
        at_risk={risk.gene for risk in plan.risks},
    )


def _slides(plan: ImagingPlan) -> Iterator[tuple[str, str]]:
    kit, table = plan.layout.kit, plan.table
    if kit.tag_is_place:
        pools = table.groupby((table["round"] - 1) // plan.layout.rounds_per_hybridisation)
        for _, pool in pools:
            first, last = pool["round"].min(), pool["round"].max()
            rounds = f"round {first}" if first == last else f"rounds {first} to {last}"
            yield f"Your section, {rounds}", f"Hybridise together: {name_all(pool['probe'])}."
    else:
        for number, rows in table.groupby("round"):
            pairs = (f"{row.probe} with {row.channel}" for row in rows.itertuples())
            yield f"Your section, round {number}", f"{name_all(pairs)}."
    if table["round"].max() > 1:
        yield "Further rounds", kit.between_rounds
    expected = {
        "positive control": "Develop it as your section. Most cells should show dots, fewest of "
        "the first gene.",
        "negative control": "It should show almost no dots. Use the exposures of your section.",
    }
    for use, rows in plan.controls.groupby("use", sort=False):
        yield str(use).capitalize(), f"{name_all(rows['probe'])}. {expected[str(use)]}"


@public()
def bench_sheet(plan: ImagingPlan) -> str:
    """A page to print: the plan, its risks, the slides, and what each type will look like.

    Parameters
    ----------
    plan
        An `ImagingPlan`, from `plan_imaging`.
    """
    return fill_template(
        "bench_sheet.html",
        {},
        plan=plan,
        places=imaging_grid(plan, "places"),
        levels=imaging_grid(plan, "levels"),
        levels_help=LEVELS_HELP,
        warnings=plan_warnings(plan),
        steps=list(_slides(plan)),
        facts=plan_facts(plan),
    )


def plan_files(plan: ImagingPlan) -> dict[str, bytes]:
    """The probes to order, the sheet, and for HCR the list that a probe designer reads."""
    files = {
        "probes.csv": to_csv(plan.order).encode("utf-8-sig"),
        "bench_sheet.html": bench_sheet(plan).encode(),
    }
    if plan.layout.kit is KITS["hcr"]:
        new = plan.table[~plan.table["owned"]]
        designs = {"gene_symbol": new["todays_symbol"], "accession": "", "channel": new["tag"]}
        files["hcr_probe_designer.csv"] = to_csv(pd.DataFrame(designs)).encode()
    return files
