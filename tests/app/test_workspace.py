import gc
import weakref

import pytest

import panelsmith as ps
from panelsmith.app import history
from panelsmith.app.workspace import Workspace
from panelsmith.selection.select import select
from simulate import simulate_counts


def test_a_merge_does_not_swallow_a_type_of_the_same_name(counts):
    work = Workspace(ps.load_reference(counts))
    with pytest.raises(ps.PanelsmithError, match="There is a type 'Type2' already"):
        work.merge_types(["type0", "type1"], "Type2")
    work.merge_types(["type0", "type1"], "type0")
    assert work.reference.types == ("type0", "type2", "type3")


def test_kept_genes_and_antibodies_stay_behind_with_their_reference(counts):
    work = Workspace(ps.load_reference(counts))
    work.set("design", ps.Design(m=10, keep=["g79", "g78"], require=["g1"]))
    work.set("facs.antibodies", ["g77"])
    work.use(ps.load_reference(simulate_counts(2, cells=30, genes=40)))
    assert (work.design, work.study.facs.antibodies) == (ps.Design(m=10, require=["g1"]), ())
    assert "kept from an earlier panel and your antibodies" in work.notices[0]


def test_a_large_reference_is_let_go_and_its_choices_wait(counts, monkeypatch):
    monkeypatch.setattr(history, "LARGE_READING", 100)
    work = Workspace(ps.load_reference(counts))
    work.set("design.keep", ["g79"])
    source = weakref.ref(work.reference.source)
    work.use(ps.load_reference(simulate_counts(2, cells=30, genes=40)))
    gc.collect()
    assert source() is None
    assert "g79" in work.history.past[-1].study.reproduce(counts).genes


def test_a_merge_removes_only_the_priorities_of_the_merged_types(counts):
    work = Workspace(ps.load_reference(counts))
    pairs = [("type0", "type1", 10), ("type2", "type3", 3)]
    work.set("design.priorities", ps.Priorities({"type0": 3, "type2": 3}, pairs))
    work.merge_types(["type0", "type1"], "both")
    assert work.design.priorities == ps.Priorities({"type2": 3}, pairs[1:])
    assert len(select(work.reference, work.design).genes) == 25

    work.set("design.priorities.ignore", [("both", "type2")])
    work.regroup({}, ("type3",))
    assert work.design.priorities == ps.Priorities({"type2": 3}, pairs[1:])


def test_goals_stay_when_a_file_is_added_or_removed_but_not_for_another_reference(counts):
    first = ps.load_reference(counts)
    more = simulate_counts(seed=1)
    more.obs["treatment"] = ["none", "drug"] * (more.n_obs // 2)
    work = Workspace(first)
    work.set("design.targets", ["type1"])
    work.set("design.priorities", ps.Priorities({"type2": 3}))
    wished = work.design
    work.use(ps.load_reference([first.source, more], "cell_type"))
    assert work.design == wished and not work.notices
    work.set("design.condition", "treatment")
    work.use(first)
    assert work.design == wished and "the condition" in work.notices[0]
    work.use(ps.load_reference(more, "cell_type"))
    assert work.design == ps.Design()
