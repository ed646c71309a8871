"""Where one feature meets another, nothing changes without a word."""

from dataclasses import replace

import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.app import background
from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.views.design_table import decide
from panelsmith.app.workspace import Workspace
from panelsmith.reference.load import as_source
from panelsmith.reference.reference import ReferenceSettings
from panelsmith.selection.select import select
from screens import press, show, words
from simulate import simulate_counts


@pytest.fixture
def work(counts):
    return Workspace(ps.load_reference(counts))


def test_a_merge_says_which_priorities_it_sets_aside_and_a_split_brings_them_back(work):
    priorities = ps.Priorities({"type0": 3, "type2": 3}, [("type1", "type3", 10)])
    work.set("design.priorities", priorities)
    work.merge_types(["type0", "type1"], "both")
    assert "name type0 and type1 were set aside" in words(show(work, "reference").info)
    work.regroup({}, ())
    assert work.design.priorities == priorities


def test_a_split_does_not_undo_later_changes_to_the_priorities(work):
    work.set("design.priorities", ps.Priorities({"type0": 3, "type2": 3}))
    work.merge_types(["type0", "type1"])
    work.set("design.priorities", ps.Priorities())
    work.regroup({}, ())
    assert work.design.priorities == ps.Priorities()


def test_a_lowered_m_is_announced_until_the_next_step(work):
    work.use(ps.load_reference(simulate_counts(2, cells=30, genes=20)))
    app = show(work, "reference")
    assert "m went from 25 to 20" in words(app.info)
    app.session_state[background.JOB_ENDED] = True
    assert len(app.run().info) == 1
    assert not app.run().info


def test_choosing_a_new_files_label_column_keeps_the_way_back(work):
    work.set("design.priorities", ps.Priorities({"type0": 3}))
    before = work.reference, work.study
    data = simulate_counts(4, cells=30, genes=100)
    data.obs["half"] = ["a", "b"] * 60
    other = ps.load_reference(data, "cell_type")
    work.use(other)
    work.use(ps.load_reference(other.source, "half"))
    work.undo()
    work.undo()
    assert (work.reference.reading, work.study) == (before[0].reading, before[1])


def test_a_file_without_labels_is_not_described_by_the_last_ones_figures(work):
    source = work.reference.source
    work.draft = Draft(PickedFile(source.name, source), ReferenceSettings(label="absent"))
    text = words(show(work, "reference").markdown)
    assert "is not in use yet" in text
    assert "labelled cells" not in text


@pytest.mark.slow
def test_choosing_again_frees_the_kept_genes_and_not_the_required_ones(work):
    own = work.reference.genes.names[-1]
    work.set("design.require", (own,))
    app = show(work, "design")
    for _ in range(2):
        before = work.panel.genes
        rejected = next(gene for gene in before if gene != own)
        decide(work, veto=[rejected])
        app.run()
    (new,) = set(work.panel.genes) - set(before)
    assert f"Out: {rejected}. In: {new}. 24 of 25 genes stay." in words(app.markdown)
    replaced = work.design
    press(app, ":small[Choose again]")
    assert (work.design.require, work.design.keep, len(work.design.exclude)) == ((own,), (), 2)
    press(app, "Undo")
    assert work.design == replaced


@pytest.mark.slow
def test_saved_genes_stay_until_the_design_changes_and_can_be_had_back(work):
    saved = tuple(work.reference.genes.names[-25:])
    work.study = replace(work.study, genes=saved)
    app = show(work, "design")
    assert tuple(work.panel.genes) == saved
    for m in (24, 23):
        app.slider("design.m").set_value(m).run()
    assert work.panel.genes == select(work.reference, ps.Design(m=23)).genes
    press(show(work, "design"), "Undo")
    app = press(show(work, "design"), "Undo")
    assert (tuple(work.panel.genes), app.slider[0].value) == (saved, 25)


def test_an_emptied_number_box_changes_nothing_and_says_so(work):
    app = show(work, "design").number_input("exact m").set_value(None).run()
    assert "stays at 25" in words(app.error)
    assert work.design.m == app.number_input[0].value == 25


@pytest.mark.parametrize(
    ("page", "kind", "key", "value"),
    [
        ("design", "slider", "design.m", 9),
        ("design", "number_input", "exact m", 9),
        ("design", "selectbox", "design.method", "top-de"),
        ("cells_of_interest", "text_area", "prefer", "CD79B"),
    ],
)
def test_a_widget_that_lags_behind_an_undo_does_not_redo_it(work, page, kind, key, value):
    before = work.design
    app = getattr(show(work, page), kind)(key).set_value(value).run()
    lagging = getattr(app, kind)(key).set_value(value)
    assert work.design != before
    stale = lagging.root.get_widget_states()
    work.undo()
    assert not app.run()._run(stale).exception
    assert work.design == before


@pytest.mark.slow
def test_the_verdict_counts_the_base_panel_apart(work):
    work.set("design", ps.Design(m=11, base=[*work.reference.genes.names[:2], "no such gene"]))
    assert "11 genes and the 2 of the base panel" in words(show(work, "check").markdown)


def test_a_project_waits_for_its_upload_and_then_opens_with_its_genes(work):
    data = simulate_counts(3, cells=30, genes=50)
    theirs = ps.load_reference(data)
    project = ps.Study(design=ps.Design(m=2), genes=["g49", "g48"]).recorded(theirs)
    work.open_project(project)
    assert "and its project continues" in words(show(work, "design").markdown)
    work.proceed(replace(work.awaited, files=(PickedFile.of(as_source(data)),)))
    show(work, "design")
    assert (work.panel.genes, work.awaited) == (["g49", "g48"], None)


def test_the_export_shows_an_id_only_for_genes_that_have_one(work):
    data = simulate_counts(2, cells=30, genes=20)
    data.var_names = ["CCL5_ENSG00000161570", *data.var_names[1:]]
    work.use(ps.load_reference(data))
    ids = show(work, "order").dataframe[0].value["ensembl_id"]
    assert list(filter(None, ids)) == ["ENSG00000161570"]


@pytest.mark.slow
def test_confirming_the_order_joins_the_label_file_that_was_refused(work):
    data = simulate_counts(2, cells=30, genes=40)
    labels = data.obs.to_csv(index=False).encode()
    source = replace(as_source(data), obs=pd.DataFrame(index=data.obs.index), has_cell_ids=False)
    settings = ReferenceSettings(label="cell_type")
    work.draft = Draft(PickedFile(source.name, source), settings, label_file=("labels.csv", labels))
    app = show(work, "reference")
    assert "is not in use yet" in words(app.markdown)
    assert "has 60 labelled cells in 2 types" in words(app.checkbox[0].check().run().markdown)


@pytest.mark.slow
def test_a_line_of_genes_with_one_misspelt_stays_to_be_corrected(work):
    line = f"{work.reference.genes.names[0]}, misspelt"
    work.set("inspector.cell", "row 1")
    app = show(work, "run").text_input("inspector.added").set_value(line).run()
    assert "misspelt" in words(app.error)
    assert app.text_input("inspector.added").value == line
    assert work.study.inspector.added == ()
