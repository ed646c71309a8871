"""The controls of the Design page, once the list has been edited."""

import pytest

import panelsmith as ps
from panelsmith.app.views.design_table import decide
from panelsmith.app.workspace import Workspace
from screens import show


@pytest.fixture
def work(pbmc):
    work = Workspace(pbmc)
    decide(work, keep=["ESR1"], veto=["LYZ"])
    return work


def test_m_and_c_still_work(work):
    app = show(work, "design")
    before = work.panel.genes
    assert not app.slider("design.m").set_value(12).run().error
    assert "ESR1" in work.panel.genes and set(work.panel.genes) < set(before)
    app.slider("design.c").set_value(app.slider("design.c").max).run()
    afresh = ps.select_panel(
        work.reference, m=12, c=work.design.c, require=["ESR1"], exclude=["LYZ"]
    )
    assert work.panel.genes == afresh.genes


def test_modules_and_pairs_still_find_room(work):
    app = show(work, "design")
    module = next(name for name in ps.gene_modules("programme") if "checkpoint" in name.lower())
    app.multiselect("sets in use").set_value([module]).run()
    assert len(set(work.panel.genes) & set(ps.gene_modules()[module])) >= 3
    app.text_area("pasted pairs").set_value("CD47-SIRPA\nCCL5, CCR5").run()
    assert {"ESR1", "CD47", "SIRPA", "CCL5", "CCR5"} <= set(work.panel.genes)
    assert len(work.panel.genes) == 25
