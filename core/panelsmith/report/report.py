"""The report on a panel: verdict, reasons, figures, checklist, caveats and methods."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from panelsmith.assays.facs.sorting import design_sort
from panelsmith.errors import PanelsmithError, counted, name_all
from panelsmith.evaluation.candidate import designed
from panelsmith.evaluation.separation import Separation, judge_panel
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.stability import stability_of
from panelsmith.evaluation.variation import variation_kept, variation_sentence
from panelsmith.evaluation.verdict import HEADINGS
from panelsmith.evidence.model import inspect_chosen
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.typed import weigh_table
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.reference import Reference
from panelsmith.report.gene_list import base_table, by_type_table, checklist_of, order_table
from panelsmith.report.html_page import Section, render_sections
from panelsmith.report.load_figure import LOAD_HELP, load_figure
from panelsmith.report.methods import CITATIONS, methods_paragraph
from panelsmith.report.panel_figures import (
    MAX_GRID_TYPES,
    dot_plot,
    panel_symbols,
    separation_heatmap,
    spending_bar,
)
from panelsmith.report.run_section import run_sections
from panelsmith.report.score_figures import (
    confusion_heatmap,
    expected_ranges,
    most_confused_types,
    variation_bars,
)
from panelsmith.report.sort_sheet import sort_sections
from panelsmith.report.waterfall import waterfall_figure
from panelsmith.review.coverage import missing_lineages
from panelsmith.review.rows import outside_table
from panelsmith.selection.markers import BRIGHT, CLEAR, type_signatures
from panelsmith.selection.panel import Panel, separation_sentence
from panelsmith.study import Study

TYPES_DRAWN, GENES_DRAWN, GENES_A_TYPE = 25, 40, 4
SLOW_STABILITY_TYPES = 100  # With more types, each half-sample takes seconds.
ONLY_THE_REFERENCE = (
    "Every figure here trusts the reference's labels. A type that it lacks cannot "
    "be recognised, and another assay or tissue detects genes differently."
)


@public()
def panel_report(
    reference: Reference,
    panel: Panel,
    choices: Study | None = None,
    progress: Progress = silent,
    *,
    run: Annotation | None = None,
) -> str:
    """One self-contained HTML page. The same input gives the same page.

    Parameters
    ----------
    choices
        A `Study`. It adds the comments, the scoring settings, any sort plan and inspected cell.
    run
        From `annotate_file`. It adds the experiment that came back.
    """
    choices = choices or Study()
    settings, caveats = choices.evaluation, list(reference.notes)
    if len(reference.types) > SLOW_STABILITY_TYPES and settings.runs == EvaluationSettings().runs:
        settings = replace(settings, runs=2)
    if len(missing := missing_lineages(reference)):
        usual = f"which are usual in {missing['tissue'][0]}"
        caveats.append(f"The reference seems to lack {name_all(missing['lineage'])}, {usual}.")
    separation: Separation | None = None
    try:
        separation = judge_panel(designed(reference, panel), settings, part(progress, 0, 0.5))
        verdict = _verdict(separation, part(progress, 0.5, 0.7))
        caveats = [*separation.notes, *caveats]
    except PanelsmithError as error:
        verdict = [Section("Should you order it?", "This panel could not be scored.", [str(error)])]
    states = _states(panel, separation, part(progress, 0.7, 0.8)) if separation else []
    progress(0.8, "Writing the report")
    methods = methods_paragraph(reference, panel, settings, separation)
    sections = [
        *verdict,
        _by_type(reference, panel),
        _genes(reference, panel, choices.comments),
        *_base(reference, panel),
        *states,
        *_gene_lists(reference, panel),
        *_assay(reference, panel),
        *_sort(reference, choices, part(progress, 0.85, 0.95)),
        *(run_sections(run) if run else ()),
        *_inspected(reference, panel, choices),
        Section("Caveats", points=list(dict.fromkeys([*caveats, ONLY_THE_REFERENCE]))),
        Section("Methods", text=[methods, *CITATIONS]),
    ]
    title = f"A panel of {counted(len(panel.genes), 'gene')} for {reference.source.name}"
    return render_sections(title, sections)


def _titled(table: pd.DataFrame, **titles: str) -> pd.DataFrame:
    """These columns, under the reader's words."""
    return table[[name for name in titles if name in table]].rename(columns=titles)


def _with_todays_names(table: pd.DataFrame) -> pd.DataFrame:
    if "now_called" in table:
        table["gene"] += [f" (now {name})" if name else "" for name in table["now_called"]]
    return table


def _verdict(separation: Separation, progress: Progress) -> list[Section]:
    evaluation, expectation = separation.evaluation, separation.expectation
    headline, advice, *expected = separation.sentences
    stability = stability_of(evaluation.candidate, evaluation.settings, "subsample", progress)
    scores, types = evaluation.as_measured, None
    confusion = "In the reference: the percentage of each row's cells taken for each column."
    if len(scores.types) > TYPES_DRAWN:
        types = most_confused_types(scores, TYPES_DRAWN)
        confusion += " Most confused types only."
    verdict = _titled(separation.verdict.table, **HEADINGS)
    columns = {"cells": "Cells tested", "macro_f1": "Score", "weakest_type": "Weakest type"}
    groups = [
        _titled(table, name=kind, **columns, weakest_f1="Its score")
        for kind, table in (("File", expectation.by_file), ("Donor", expectation.by_donor))
    ]
    figures = [
        (expected_ranges(separation), "How well the types are identified, from 0 to 1."),
        (confusion_heatmap(scores, types), confusion),
    ]
    caution = [advice, *evaluation.candidate.optimism]
    sections = [
        Section("Should you order it?", headline, caution, tables=[verdict]),
        Section("What to expect", text=[*expected, *stability.sentences], figures=figures),
    ]
    if any(map(len, groups)):
        text = ["The worst comes first. One with too few cells has no score."]
        sections.append(Section("Does it hold in each donor or file?", text=text, tables=groups))
    return sections


def _by_type(reference: Reference, panel: Panel) -> Section:
    signatures, markers = type_signatures(reference, panel), by_type_table(reference, panel)
    unmarked = markers["cell_type"].isin(signatures["cell_type"][~signatures["clear"]])
    markers = markers[unmarked | markers["role"].isin([CLEAR, BRIGHT])]
    markers = markers[markers.groupby("cell_type").cumcount() < GENES_A_TYPE]
    shares = {name: markers[name].map("{:.0%}".format) for name in ("detected", "detected_nearest")}
    table = _titled(
        markers.assign(
            cell_type=markers["cell_type"].mask(markers["cell_type"].duplicated(), ""), **shares
        ),
        cell_type="Cell type",
        gene="Gene",
        role="Role",
        detected="Seen in its cells",
        nearest="Nearest other type",
        detected_nearest="Seen there",
    )
    figures = []
    drawn = [gene for gene in panel.genes if gene not in panel.absent][:GENES_DRAWN]
    if drawn and len(reference.types) <= MAX_GRID_TYPES:  # More rows would not fit a page.
        caption = (
            f"The top {counted(len(drawn), 'gene')}. Size: the share of cells that show a gene. "
            "Colour: its mean, relative to its top type."
        )
        figures.append((dot_plot(reference, drawn, names=panel_symbols(reference, panel)), caption))
    wanted = counted(len(signatures), "target" if panel.design.targets else "type")
    return Section(
        "How to recognise each type",
        f"A clear marker for {signatures['clear'].sum()} of {wanted}.",
        [f"The table has up to {GENES_A_TYPE} genes for each type, and the workbook has all."],
        list(signatures["sentence"][~signatures["clear"]]),
        figures,
        [table],
    )


def _genes(reference: Reference, panel: Panel, comments: Mapping[str, str]) -> Section:
    rows = _with_todays_names(order_table(reference, panel, comments))
    if "ambient" in rows:
        rows["reason"] += [x and f" It looks like ambient RNA of {x}." for x in rows["ambient"]]
    table = _titled(
        rows if rows["comment"].any() else rows.drop(columns="comment"),
        gene="Gene, most useful first",
        stain_for="Stain for",
        name="Full name",
        reason="Why it is in the panel",
        comment="Comment",
    )
    outside = outside_table(reference, panel, comments)
    discussed = outside[outside["comment"] != ""]
    others = _titled(discussed, gene="Not in the panel", reason="Why", comment="Comment")
    figures = [(separation_heatmap(panel.separation), "How far apart each pair of types is.")]
    if len(panel.spent) > 1:
        figures.insert(0, (spending_bar(panel), "How the panel is spent."))
    text = [f"{separation_sentence(panel)} {panel.trade}"]
    return Section("The genes, and why", "", text, panel.notes, figures, [table, others])


def _base(reference: Reference, panel: Panel) -> list[Section]:
    base = _with_todays_names(base_table(reference, panel))
    openings = {True: "Measured, but not ordered again", False: "Not in the reference"}
    text = [
        f"{words}: {name_all(genes)}."
        for known, words in openings.items()
        if len(genes := base["gene"][base["in_reference"] == known])
    ]
    return [Section("The base panel", text=text)] if text else []


def _states(panel: Panel, separation: Separation, progress: Progress) -> list[Section]:
    if not panel.spent.get("states"):
        return []
    evaluation = separation.evaluation
    reference, kept = evaluation.folds.reference, variation_kept(evaluation, progress)
    figure = variation_bars(reference, kept), "Tested on cells that were not used to choose genes."
    return [Section("Variation within types", variation_sentence(kept), figures=[figure])]


def _gene_lists(reference: Reference, panel: Panel) -> list[Section]:
    sets = panel.sets.rename(columns={"found": "Measured", "reason": "Why fewer"})
    tables = {
        "Gene sets": sets,
        "Preferred genes that were passed over": _titled(
            panel.passed_over, gene="Gene", reason="Why", stand_in="Most like it"
        ),
        "Left out as poor markers": _titled(
            panel.left_out, title="Kind of gene", genes="Genes", examples="Such as"
        ),
    }
    return [Section(title, tables=[table]) for title, table in tables.items() if len(table)]


def _assay(reference: Reference, panel: Panel) -> list[Section]:
    if panel.design.assay is None:
        unchecked = "No assay was chosen, so no gene was checked against the limits of one."
        return [Section("Checks", text=[unchecked])]
    if (checklist := checklist_of(reference, panel)) is None:
        return []
    load, figures = checklist.load, []
    if any(one.check == "Crowding" for one in checklist.checks):
        figures = [(load_figure(load), f"{load.verdict} {LOAD_HELP}")]
    # A catalogue panel has hundreds of genes that are dim in any one tissue.
    checks = [(one.check, one.status, one.sentence(GENES_DRAWN)) for one in checklist.checks]
    own = checklist.genes[checklist.genes["role"] != "base"]
    tables = [
        pd.DataFrame(checks, columns=["Check", "Result", "Detail"]),
        _titled(own, gene="Gene to review", check="Check", finding="Finding"),
    ]
    title = f"Checks for FISH ({checklist.platform})"
    return [Section(title, checklist.verdict, figures=figures, tables=tables)]


def _sort(reference: Reference, choices: Study, progress: Progress) -> list[Section]:
    if not set(choices.sort.targets) & set(reference.types):
        return []
    try:
        plan = design_sort(reference, choices.facs, choices.sort, progress)
    except PanelsmithError as error:
        return [Section("Sort plan", text=[str(error)])]
    return sort_sections(plan)


def _inspected(reference: Reference, panel: Panel, choices: Study) -> list[Section]:
    settings = choices.inspector
    try:
        if settings.mode == "table" and settings.typed:
            title = "A typed table of detection probabilities"
            weighing = weigh_table(settings.typed, prior=settings.prior, spread=settings.spread)
        elif settings.cell is not None and settings.file is None:
            weighing = inspection = inspect_chosen(reference, panel.measured, settings)
            title = inspection.description
        else:
            return []
    except PanelsmithError as error:
        return [Section("Cell inspector", text=[str(error)])]
    headline, *details = weighing.sentences
    caption = "Each gene's evidence, added up (the log likelihood ratio)."
    return [Section(title, headline, details, figures=[(waterfall_figure(weighing), caption)])]
