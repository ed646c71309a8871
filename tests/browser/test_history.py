"""One history, and ways in which work was once lost. Each is done as a hurried user does it."""

import json
import re
from io import BytesIO

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from dashboard import Tab, serve
from panelsmith.project_file import project_json
from simulate import simulate_counts


def labels_apart(folder):
    """A file without labels, and its label file."""
    data = simulate_counts()
    data.obs.to_csv(folder / "labels.csv")
    ad.AnnData(data.X, obs=data.obs[[]], var=data.var).write_h5ad(folder / "bare.h5ad")
    return folder / "bare.h5ad", folder / "labels.csv"


def test_resumed_work_has_its_labels_and_is_undone_one_step_at_a_time(browser, tmp_path):
    (file, labels), work = labels_apart(tmp_path), tmp_path / "work"
    with serve(work=work) as url:
        tab = Tab(browser, url).open("reference").fill("Or give its path", file)
        genes = tab.upload("Label file", labels).go("design").project()["genes"]
        tab.page.close()
    labels.unlink()
    with serve(work=work) as url:
        tab = Tab(browser, url).open("reference").click("Continue").shows("in 4 types")
        tab.go("cells_of_interest").fill("Excluded genes", genes[0])
        tab.go("reference").choose("Merge", "type0", "type1").click("Merge these types")
        latest = tab.go("cells_of_interest").fill("Required genes", "g70, g71").project()
        choices = tab.step("Undo").project()["choices"]
        assert choices["design"]["require"] == []
        assert choices["reference"]["merge"] and choices["design"]["exclude"] == genes[:1]
        assert tab.step("Undo").step("Undo").project()["genes"] == genes
        assert tab.step("Redo").step("Redo").step("Redo").project() == latest
        tab.page.close()


def test_work_kept_in_format_2_asks_for_the_label_file_that_it_lacks(browser, tmp_path):
    file, labels = labels_apart(tmp_path)
    study = ps.Study(design=ps.Design(m=2), genes=["g70", "g71"])
    kept = json.loads(project_json(study.recorded(ps.load_reference(simulate_counts()))))
    kept["reference"]["name"] = kept.pop("files")[0]["name"] = file.name
    kept |= {"format_version": 2, "sources": [str(file)]}
    (tmp_path / "tab.0.work.json").write_text(json.dumps(kept))
    with serve(work=tmp_path) as url:
        tab = Tab(browser, url).open("reference").click("Continue")
        assert not tab.page.get_by_test_id("stAlertContentError").count()
        tab.upload("Its label file", labels).shows("bare.h5ad has 240 labelled cells")
        assert tab.project()["genes"] == ["g70", "g71"]
        tab.page.close()


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_project_of_two_files_of_one_name_opens_in_either_order(tab, tmp_path, order):
    files = {name: tmp_path / name / "cells.h5ad" for name in "ab"}
    for seed, file in enumerate(files.values()):
        file.parent.mkdir()
        simulate_counts(seed=seed).write_h5ad(file)
    study = ps.Study(design=ps.Design(m=2), genes=["g70", "g71"])
    saved = project_json(study.recorded(ps.load_reference([*files.values()])))
    (tmp_path / "both.json").write_bytes(saved)
    tab.open("project").upload("Open a project", tmp_path / "both.json").go("reference")
    for name in order:
        tab.upload("Or upload your own", files[name])
    assert tab.shows("480 labelled cells").project()["genes"] == ["g70", "g71"]


def test_a_reopened_project_tells_the_same_story(tab, pbmc, tmp_path):
    priorities = ps.Priorities(pairs=[("CD4 T", "CD8 T", 10)])
    first = ps.select_panel(pbmc, m=12, priorities=priorities, require=["CD19"])
    panel = ps.edit_panel(pbmc, first, veto=first.genes[-2:])
    saved = project_json(ps.Study(design=panel.design).recorded(pbmc, panel))
    (tmp_path / "work.json").write_bytes(saved)
    tab.open("project").upload("Open a project", tmp_path / "work.json")
    report = tab.click("Write the report").download("Download the report").decode()
    assert "CD4 T against CD8 T by 10" in report and "ribosomal" in report
    tab.go("design").shows("12 genes that were saved").click("Left out", "tab")
    assert "Ribosomal" in tab.download(re.compile("CSV$")).decode()
    assert tab.main.locator('button.keep[aria-pressed="true"]').count() == 1


def test_a_base_gene_that_no_cell_shows_does_not_count_towards_a_set(tab, pbmc):
    assert not pbmc.summary.detected[:, pbmc.genes.positions(["INS"])].any()
    tab.open("cells_of_interest").fill("Base panel", "INS").click("Gene sets", "tab")
    tab.fill("Genes from each set", 1).fill("Paste gene sets", "mine: INS, ISG15")
    assert "ISG15" in tab.project()["genes"]


@pytest.mark.parametrize("link", ["Design", "Next: Design"])
def test_a_pasted_list_outlives_a_tap_on_a_link(browser, server, link):
    with browser.new_context(has_touch=True, viewport={"width": 1366, "height": 768}) as tablet:
        tab = Tab(browser, server, context=tablet).open("cells_of_interest")
        tab.main.get_by_role("textbox", name="Required genes").fill("CD3E, CD19")
        tab.page.get_by_role("link").filter(has=tab.page.get_by_text(link, exact=True)).tap()
        tab.page.wait_for_url("**/design")
        assert tab.settle().project()["choices"]["design"]["require"] == ["CD3E", "CD19"]


def test_every_name_typed_down_the_column_is_taken(tab, tmp_path):
    tab.open("reference").upload("Or upload your own", labels_apart(tmp_path)[0])
    names = ["alpha", "beta", "gamma", "delta"]
    tab.shows("in 4 clusters").type_down("type names", names)
    assert list(tab.project()["choices"]["reference"]["merge"].values()) == names

    tab.step("Undo").step("Undo").step("Undo").go("reference").type_down("type names", ["one"])
    assert list(tab.project()["choices"]["reference"]["merge"].values()) == ["one"]


RESEND_AFTER_AN_UPLOAD = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (message) {
    send.call(this, message);
    // What an edit sends while the page still shows the uploader: the file that was just taken.
    if (new TextDecoder().decode(message).includes("/_stcore/upload_file/")) {
        setTimeout(() => send.call(this, message), 100);
    }
};
"""


def test_an_edit_just_after_an_upload_loses_neither(tab, tmp_path):
    (tmp_path / "genes.txt").write_text("CD3E\nCD19\n")
    tab.page.add_init_script(RESEND_AFTER_AN_UPLOAD)
    tab.open("cells_of_interest").main.locator("input[type=file]").first.set_input_files(
        tmp_path / "genes.txt"
    )
    design = tab.fill("Excluded genes", "LYZ").shows("2 matched").project()["choices"]["design"]
    assert (design["require"], design["exclude"]) == (["CD3E", "CD19"], ["LYZ"])


def test_a_sample_is_added_when_the_next_file_is_to_be(tab):
    tab.open("reference").press("Add my next file to pbmc3k.h5ad, as another study of this tissue")
    tab.choose("Choose a sample", "Human pancreas")
    tab.shows("pbmc3k.h5ad and baron_pancreas_h1.h5ad have 4,637 labelled cells")


def test_a_failed_save_is_said_on_every_page_until_one_succeeds(browser, tmp_path):
    (obstacle := tmp_path / "work").write_text("A file, where the folder should be.")
    with serve(work=obstacle) as url:
        tab = Tab(browser, url).open("cells_of_interest").fill("Required genes", "CD3E")
        assert "not being kept" in tab.go("project").text()
        assert "kept as you go" not in tab.text()
        assert "not being kept" in tab.go("reference").sidebar.inner_text()
        obstacle.unlink()
        assert "kept as you go" in tab.go("project").text()
        assert "not being kept" not in tab.go("reference").sidebar.inner_text()
        tab.page.close()


def test_a_platform_has_only_its_own_base_panel_and_size(tab):
    tab.open("experiment").press("FISH (Xenium, MERSCOPE, RNAscope…)")
    tab.go("cells_of_interest").fill("Base panel", "CD8A, CD8B, CD3D")
    xenium = tab.go("design").fill("Type a number", 40).project()
    for platform, size in (("MERSCOPE", 25), ("RNAscope", 4)):
        design = tab.go("experiment").press(platform).project()["choices"]["design"]
        assert (design["base"], design["m"]) == ([], size)
    again = tab.go("experiment").press("Xenium v1").project()
    assert (again["genes"], again["choices"]["design"]) == (
        xenium["genes"],
        xenium["choices"]["design"],
    )


def test_names_of_lineages_and_genes_change_and_the_saved_genes_stay(tab, pbmc, tmp_path):
    genes = ["GNB2L1", "CD3E", "MS4A1"]
    saved = project_json(ps.Study(design=ps.Design(m=3), genes=genes).recorded(pbmc))
    (tmp_path / "three.json").write_bytes(saved)
    tab.open("project").upload("Open a project", tmp_path / "three.json")
    tab.go("reference").type_down("lineage names", ["Mine", "Yours"])
    project = tab.go("design").click("Use today's symbols").project()
    assert [*project["choices"]["reference"]["lineage_names"].values()] == ["Mine", "Yours"]
    assert project["genes"] == genes
    ordered = pd.read_csv(BytesIO(tab.go("order").download("CSV table")))["gene"]
    assert set(ordered) == {"RACK1", "CD3E", "MS4A1"}


def test_an_atlas_is_mapped_narrowed_and_grouped_by_its_own_columns(tab, tmp_path):
    data, rng = simulate_counts(5), np.random.default_rng(0)
    kind = data.obs["cell_type"].cat.codes
    data.obs["tissue"] = np.where(kind == 4, "gut", "lung")
    data.obs["family"] = np.where(kind % 2, "odd", "even")
    data.obs["suspension_type"] = ["cell", "cell", "nucleus"] * 100
    data.obsm["X_umap"] = rng.normal(size=(300, 2))
    data.write_h5ad(tmp_path / "atlas.h5ad")
    tab.open("").shows("Panelsmith chooses").shows("Sample data")
    tab.upload("Or upload your own", tmp_path / "atlas.h5ad").shows("The UMAP in atlas.h5ad")
    assert "Sample data" not in tab.text() + tab.sidebar.inner_text()
    tab.shows("100 nuclei").click("Keep the whole cells").shows("200 labelled cells in 5 types")
    tab.choose("Leave out", "type4").choose("Lineages are in", "family")
    tab.choose("Keep only some cells, by", "tissue").choose("Values to keep", "lung")
    settings = tab.click("Keep these cells").project()["choices"]["reference"]
    assert settings["keep_cells"] == {"suspension_type": ["cell"], "tissue": ["lung"]}
    tab.go("cells_of_interest").choose("Types that must stand out", "All of: odd")
    tab.shows("for type1 and type3")
