"""Choose again from other cells, and try the panel in a worse assay."""

import streamlit as st

from panelsmith.app.background import current_panel, in_background
from panelsmith.app.navigation import open_page
from panelsmith.app.views.scoring import SCORE_HELP, answer, score_column, scoring_options
from panelsmith.app.widgets import chart, notes, percent_column, table
from panelsmith.app.workspace import Workspace
from panelsmith.evaluation.entrant import enter_list
from panelsmith.evaluation.settings import Scheme
from panelsmith.evaluation.stability import resample_panel
from panelsmith.evaluation.stress import NO_COUNTS, stress_genes
from panelsmith.report.robustness_figures import failure_bars, frequency_bars, stress_curve
from panelsmith.selection.panel import Panel

JOBS = {
    "subsample": "Choosing again from half of the cells",
    "perturb": "Choosing again from noisy counts",
}
RESAMPLE = {"subsample": "a random half of each type", "perturb": "counts changed by about 5%"}


def resampling(work: Workspace, panel: Panel, scheme: Scheme) -> None:
    """One of the paper's two experiments."""
    reference, settings = work.reference, work.study.evaluation
    if scheme == "perturb" and not reference.has_counts:
        st.info("This test changes raw counts, and the reference holds none.")
        st.page_link("pages/reference.py", label="Choose the file's counts, if it has any")
        return
    stability = in_background(
        work,
        JOBS[scheme],
        (panel.design, panel.measured, settings.seed, settings.runs),
        lambda progress: resample_panel(reference, panel, scheme, settings, progress),
    )
    if stability is None:
        return
    answer(stability.sentences)
    chart(
        frequency_bars(stability),
        "selection frequency",
        f"The genes were chosen {len(stability.panels)} times with your settings, each time from "
        f"{RESAMPLE[scheme]}.",
    )
    if len(stability.fragile):
        table(
            stability.fragile,
            "fragile pairs",
            "How much the two types overlap depends on which panel is drawn. If yours is far from "
            "the best, require the genes named, or add genes.",
            column_config={
                "first": "Type",
                "second": "Against",
                "overlap": percent_column("Overlap, your panel"),
                "best": percent_column("Best panel"),
                "worst": percent_column("Worst panel"),
                "genes": "Genes that decide it",
            },
        )
    table(
        stability.genes.reset_index(),
        "gene frequencies",
        "Every gene of your panel, then those that came in instead.",
        column_config={
            "gene": "Gene",
            "frequency": percent_column("Chosen"),
            "in_panel": "In your panel",
            "finding": "Finding",
            "swaps_with": "Swaps with",
        },
    )
    notes(stability.notes)


def stress_test(work: Workspace, panel: Panel) -> None:
    """Lower detection, spill-over and failed probes."""
    reference, settings = work.reference, work.study.evaluation
    stress = in_background(
        work,
        "Stressing the panel",
        (panel.design, panel.measured, settings.split),
        lambda progress: stress_genes(
            reference,
            enter_list(reference, panel, panel.design, skip_missing=True),
            settings,
            progress,
        ),
    )
    if stress is None:
        return
    answer(stress.sentences)
    left, right = st.columns(2)
    with left:
        if stress.detection:
            help = "An assay that finds fewer molecules than the reference did."
            chart(stress_curve(stress, "detection"), "lower detection", help)
        else:
            st.info(NO_COUNTS)
    with right:
        help = "Imperfect cell outlines give each cell some of another's signal."
        chart(stress_curve(stress, "spill"), "spill-over", help)
    chart(
        failure_bars(stress),
        "failed probes",
        "What the hardest-hit type loses when one probe fails. Red: a type hangs on that gene "
        "alone, so give it a second marker.",
    )
    table(
        stress.probes,
        "probe failures",
        SCORE_HELP,
        column_config={
            "gene": "Failed probe",
            "macro_f1": score_column("Score without it"),
            "loss": score_column("Score lost"),
            "hardest_hit": "Hardest-hit type",
            "its_loss": score_column("That type loses"),
        },
    )
    if len(stress.hangs_on):
        table(
            stress.hangs_on,
            "types that hang on one gene",
            "Every type that hangs on one gene.",
            column_config={
                "type": "Type",
                "gene": "Hangs on",
                "f1": score_column("Score"),
                "f1_without": score_column("Without it"),
            },
        )
    notes(note for note in stress.notes if note != NO_COUNTS)


work = open_page("Will the panel hold up?")
panel = current_panel(work)
halves, noise, stress = st.tabs(
    ["Half of the cells", "Slightly changed counts", "A worse assay"],
    key="stability tab",
    on_change="rerun",
)
if halves.open:
    with halves:
        resampling(work, panel, "subsample")
if noise.open:
    with noise:
        resampling(work, panel, "perturb")
if stress.open:
    with stress:
        stress_test(work, panel)
scoring_options(work, runs=True)
