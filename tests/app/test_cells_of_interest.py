"""The goals of a design, set on the pages and checked against the Python API."""

import pytest

import panelsmith as ps
from panelsmith.app.workspace import Workspace
from panelsmith.report.panel_figures import closest_pairs, spending_bar
from panelsmith.report.style import ORANGE
from screens import press, show

pytestmark = pytest.mark.slow


def test_the_goals_page_gives_the_panel_of_the_same_options(pbmc):
    work = Workspace(pbmc)
    app = show(work, "cells_of_interest")
    app.multiselect("design.targets").set_value(["B", "NK"])
    app.number_input("design.markers_per_type").set_value(2)
    app.number_input("design.states").set_value(20.0)
    app.number_input("design.per_set").set_value(2)
    app.checkbox("design.known_markers").uncheck()
    app.text_area("prefer").set_value("CD79B ALB")
    app.text_area("pasted sets").set_value("interferon: ISG15, IFI6, MX1").run()
    expected = ps.select_panel(
        pbmc,
        targets=["B", "NK"],
        markers_per_type=2,
        states=0.2,
        per_set=2,
        known_markers=False,
        prefer=["CD79B", "ALB"],
        gene_sets={"interferon": ["ISG15", "IFI6", "MX1"]},
    )
    assert work.panel.genes == expected.genes
    bars = {bar.name.partition(":")[0]: bar.x[0] for bar in spending_bar(work.panel).data}
    assert (sum(bars.values()), bars["Variation within types"]) == (25, 5)

    app.number_input("design.states").set_value(None)
    app.text_area("pasted sets").set_value("").run()
    assert (work.design.states, work.design.gene_sets) == (None, {})


def test_of_many_loaded_sets_only_the_chosen_ones_count(counts):
    work = Workspace(ps.load_reference(counts))
    app = show(work, "cells_of_interest")
    gmt = "".join(f"set{n}\tabout\tg{n}\tg{n + 20}\tg{n + 40}\n" for n in range(12)).encode()
    next(box for box in app.file_uploader if box.label == "Or load them").set_value(
        ("sets.gmt", gmt, "text/plain")
    ).run()
    assert work.design.gene_sets == {}
    app.multiselect("sets in use").set_value(["set3"]).run()
    assert work.design.gene_sets == {"set3": ("g3", "g23", "g43")}


def test_a_family_is_let_in_and_left_out_again(pbmc):
    work = Workspace(pbmc)
    app = show(work, "design", {"panel view": "Left out"})
    app.multiselect("design.allow").set_value(["ribosomal"])
    app.session_state["panel view"] = "Left out"
    app.run()
    assert "ribosomal" not in set(work.panel.left_out["family"])
    press(app, "Undo")
    assert work.design == ps.Design()


def test_priorities_are_added_replaced_and_removed(counts):
    work = Workspace(ps.load_reference(counts))
    app = show(work, "cells_of_interest")
    for rule in (("type0", None, 3.0), ("type1", "type2", 10.0), ("type2", "type1", 0.0)):
        for label, value in zip(("Telling", "from", "How much"), rule, strict=True):
            next(box for box in app.selectbox if box.label == label).set_value(value).run()
        press(app, "Add priority")
    assert work.design.priorities == ps.Priorities({"type0": 3}, ignore=[("type2", "type1")])
    press(app, "Remove")
    assert work.design.priorities == ps.Priorities(ignore=[("type2", "type1")])


def test_a_merged_target_is_set_aside_until_it_is_split(counts):
    work = Workspace(ps.load_reference(counts))
    work.set("design.targets", ["type0", "type2"])
    work.merge_types(["type0", "type1"])
    assert work.design.targets == ("type2",)
    work.regroup({}, ())
    assert work.design.targets == ("type0", "type2")


@pytest.mark.parametrize("c", [0.4, 1.6])
def test_the_picture_marks_the_pairs_that_fall_short_of_c(pbmc, c):
    figure = closest_pairs(ps.select_panel(pbmc, c=c))
    bars = figure.data[0]
    assert figure.layout.shapes[0].x0 == c
    short = [colour == ORANGE for colour in bars.marker.color]
    assert short == [reached < c for reached in bars.x]
    assert any(short) == (c > 1)


@pytest.mark.parametrize(
    ("button", "required"), [("Stop requiring", {"g0"}), ("Keep a place for", {"g0", "GFP"})]
)
def test_one_click_gets_past_a_required_gene_that_the_reference_lacks(counts, button, required):
    design = ps.Design(m=6, require=["GFP", "g0"])
    work = Workspace(ps.load_reference(counts), ps.Study(design=design))
    assert not press(show(work, "design"), f"{button} GFP").error
    assert set(work.panel.table.query("required").index) == required


def test_the_donor_column_is_not_offered_as_a_condition(counts):
    data = counts.copy()
    data.obs["donor"] = [f"d{n % 3}" for n in range(data.n_obs)]
    data.obs["treatment"] = [("none", "drug")[n % 2] for n in range(data.n_obs)]
    app = show(Workspace(ps.load_reference(data, "cell_type")), "cells_of_interest")
    offered = app.selectbox("design.condition").options
    assert "treatment" in offered and "donor" not in offered


@pytest.mark.parametrize(
    ("lists", "size"),
    [
        ({"choose_from": ["g0", "g1", "g2"], "require": ["g9"]}, 4),
        ({"require": ["g0", "g1", "g2", "g3", "g4", "g5"]}, 6),
    ],
)
def test_one_click_makes_m_fit_the_lists(counts, lists, size):
    work = Workspace(ps.load_reference(counts), ps.Study(design=ps.Design(m=5, **lists)))
    assert not press(show(work, "design"), f"Use {size} genes").error
    assert len(work.panel.genes) == size
