import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import panelsmith as ps
from panelsmith.app import history
from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.workspace import Workspace
from panelsmith.progress import silent
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import ReferenceSettings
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


def test_a_platform_gets_its_own_list_back_and_lends_nothing(pbmc):
    genes = ["CD3E", "LYZ", "MS4A1", "PTPRC", "ACTG1"]
    design = ps.Design(m=5, base=["CD8A"], assay=ps.Fish(platform="xenium", max_load=9_000))
    work = Workspace(pbmc, ps.Study(design=design, genes=genes))
    for name in ("merscope", "rnascope", "facs", "none"):
        work.use_experiment(name)
        assert (work.design.base, work.design.keep, work.study.genes) == ((), (), ())
        assert work.design.m != 5 and getattr(work.design.assay, "max_load", 0) != 9_000
    work.use_experiment("xenium")
    assert replace(work.design, keep=()) == design
    assert set(work.study.panel(pbmc).genes) == set(genes)


def open_by_path(path, **settings):
    return Draft(PickedFile.at(path), ReferenceSettings(**settings)).read(silent)


def test_tabs_share_a_file_until_it_changes_and_it_goes_with_the_last(counts, tmp_path):
    counts.write_h5ad(file := tmp_path / "cells.h5ad")
    with ThreadPoolExecutor(10) as tabs:
        first, *others = tabs.map(open_by_path, [file] * 10)
    assert all(other is first for other in others)
    assert open_by_path(file, drop=["type0"]).reading is first.reading

    simulate_counts(3).write_h5ad(tmp_path / "new.h5ad")
    (tmp_path / "new.h5ad").replace(file)
    assert len(open_by_path(file).types) == 3
    reading = weakref.ref(first.reading)
    del first, others
    gc.collect()
    assert reading() is None


@pytest.mark.parametrize("seed", range(5))
def test_undo_and_redo_retrace_any_steps(counts, seed):
    rng, work = random.Random(seed), Workspace(ps.load_reference(counts))
    other = ps.load_reference(simulate_counts(5, seed=1))
    moves = [
        lambda: work.set("design.m", rng.randrange(5, 30)),
        lambda: work.set("design.require", [f"g{rng.randrange(80)}"]),
        lambda: work.set("design.targets", work.reference.types[:1]),
        lambda: work.regroup({"type0": (name := rng.choice("abc")), "type1": name}, ()),
        lambda: work.regroup({}, [f"type{rng.randrange(4)}"]),
        lambda: work.use_experiment(rng.choice(["xenium", "rnascope", "facs", "none"])),
        lambda: work.use(other),
    ]
    states = [(work.reference.types, work.study)]
    for _ in range(25):
        rng.choice(moves)()
        if len(work.history.past) == len(states):
            states.append((work.reference.types, work.study))
    assert len(states) > 10
    for move, expected in ((work.undo, states[-2::-1]), (work.redo, states[1:])):
        for state in expected:
            move()
            assert (work.reference.types, work.study) == state


def test_a_step_names_only_what_the_user_changed(counts):
    counts.obs["tissue"] = ["lung", "gut"] * (counts.n_obs // 2)
    work = Workspace(first := ps.load_reference(counts))
    settings = replace(first.decided, keep_cells={"tissue": ["lung"]})
    work.use(build_reference(first.source, settings, first))
    assert "kept" in (what := work.history.past[-1].what) and "cell types" not in what


def test_saved_genes_outlast_new_names_but_no_merge(pbmc):
    work = Workspace(pbmc, ps.Study(design=ps.Design(m=2, targets=["B"]), genes=["GNB2L1", "LYZ"]))
    work.set_reference(lineage_names={pbmc.lineages.names[len(pbmc.types)]: "Mine"})
    work.set_reference(todays_symbols=True)
    work.regroup({"B": "B cells"}, ())
    assert "Mine" in work.reference.lineages.names and work.reference.reading is pbmc.reading
    assert set(work.study.panel(work.reference).table["symbol"]) == {"RACK1", "LYZ"}
    assert work.design.targets == ("B cells",)
    work.merge_types(["CD4 T", "CD8 T"])
    assert work.study.genes == ()


def test_todays_symbols_change_no_choice_of_genes(pbmc):
    work = Workspace(pbmc, ps.Study(design=ps.Design(m=150)))
    before = work.study.panel(pbmc)
    work.set_reference(todays_symbols=True)
    after = work.study.panel(work.reference)
    assert after.genes == before.genes
    assert list(after.table["symbol"]) != list(before.table["symbol"])


def test_a_column_of_lineages_gives_way_once_it_groups_nothing(counts):
    counts.obs["family"] = counts.obs["cell_type"].isin(["type0", "type1"])
    work = Workspace(ps.load_reference(counts, "cell_type", lineages="family"))
    work.regroup({}, ["type0", "type1"])
    assert "'family'" in work.notices[0]
    assert work.reference.lineages.column is None
