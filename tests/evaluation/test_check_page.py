import re

import pytest

import panelsmith as ps
from panelsmith.app.workspace import Workspace
from panelsmith.study import NamedPanel
from screens import press, show, words

pytestmark = pytest.mark.slow
JARGON = re.compile(r"\bF1\b|\bfolds?\b|held.out|Jaccard|\bseed\b|top-de|resampl", re.IGNORECASE)

SIZE = "Best m and c"


def click(app, tab, label):
    app.session_state["check tab"] = tab  # Only a browser would remember it.
    return press(app, label)


@pytest.fixture
def work(counts):
    counts.obs["donor"] = ["ann", "bob"] * 120
    study = ps.Study(design=ps.Design(m=4), panels={"theirs": NamedPanel(["g0", "g3"])})
    return Workspace(ps.load_reference(counts, "cell_type"), study)


def shown(app):
    assert not app.error
    labels = [
        part.label
        for kind in ("button", "number_input", "selectbox", "tab")
        for part in app.get(kind)
    ]
    figures = [
        re.findall(r'"(?:text|name)":"([^"]*)"', chart.proto.spec)
        for chart in app.get("plotly_chart")
    ]
    headings = [re.findall(r'"label": "([^"]*)"', table.proto.columns) for table in app.dataframe]
    text = words([*app.markdown, *app.caption, *app.warning, *app.info])
    return " ".join([text, *labels, *map(" ".join, [*figures, *headings])])


@pytest.mark.parametrize(
    ("tab", "expected"),
    [
        ("Verdict", "should identify"),
        ("Confusions", "The best genes to add"),
        ("Scores", "Weakest type"),
        ("Variation", "of the variation within a type"),
        ("Stability", "nearly always chosen again"),
        ("A worse assay", "The score goes from"),
        ("Compare", "Crowding"),
    ],
)
def test_the_tabs_speak_plainly(work, tab, expected):
    text = shown(show(work, "check", {"check tab": tab}))
    assert expected in text and not JARGON.findall(text)


def test_adding_a_gene_keeps_the_others_and_can_be_undone(work):
    app = show(work, "check", {"check tab": "Confusions"})
    before = work.panel.genes
    click(app, "Confusions", "Add to the panel")
    assert len(work.panel.genes) == 5 and {*before} < {*work.panel.genes}
    assert not work.design.require
    work.undo()
    assert work.study.panel(work.reference).genes == before


def test_the_genes_that_the_verdict_names_are_added_with_one_click(work):
    work.set("design.m", 2)
    app = show(work, "check")
    before, advice = work.panel.genes, " ".join(app.table[0].value["What would help"])
    press(app, next(button.label for button in app.button if button.label.startswith("Add the")))
    assert {*work.panel.genes} == {*before, *re.findall(r"g\d+", advice)} != {*before}


def test_the_size_found_can_be_used(work):
    work.set("evaluation.largest_m", 7)
    work.set("evaluation.target", 0.3)
    text = shown(
        app := click(show(work, "check", {"check tab": SIZE}), SIZE, "Try a range of sizes")
    )
    assert "reaches a score of 0.3 has 1 gene" in text and not JARGON.findall(text)
    click(app, SIZE, "Use 1 gene")
    assert work.design.m == 1


def test_c_is_searched_beside_its_default(work):
    work.set("evaluation.largest_m", 10)
    app = show(work, "check", {"check tab": SIZE})
    app.radio[0].set_value("Separation c")
    app.session_state["check tab"] = SIZE
    app = click(app.run(), SIZE, "Try a range of c")
    tried = app.dataframe[0].value["c"]
    assert "the default c" in shown(app) and tried.isna().any() and tried.nunique() > 1


def test_another_methods_panel_is_added_with_the_settings_in_force(work):
    work.set("design.exclude", ["g0"])
    click(show(work, "check", {"check tab": "Compare"}), "Compare", "Add its panel")
    added = list(work.study.panels.values())[-1]
    assert added.design.method == "sepsolve" != work.design.method
    assert list(added.genes) == ps.select_panel(work.reference, **vars(added.design)).genes
    assert added.design.exclude == ("g0",)
