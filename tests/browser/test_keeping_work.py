"""Work survives a reload and a restart, and stays in its own tab."""

import re

import pytest

from dashboard import KEY, Tab, serve
from simulate import simulate_counts


def test_save_restart_and_reopen(browser, tmp_path):
    project = tmp_path / "work.panelsmith.json"
    with serve() as url:
        tab = Tab(browser, url).open("reference").choose("Choose a sample", "Human pancreas")
        tab.choose("Merge", "activated_stellate", "quiescent_stellate").click("Merge these types")
        tab.go("cells_of_interest").fill("Required genes", "sox9")
        tab.go("design").fill("Type a number", 18)
        genes = tab.go("order").download("Plain list")
        project.write_bytes(tab.go("project").download("Save project"))
        tab.page.close()
    with serve() as url:
        tab = Tab(browser, url).open("project").upload("Open a project", project)
        tab.shows("saved genes").holds("13 types")
        report = tab.click("Write the report").download("Download the report")
        assert tab.go("order").download("Plain list") == genes
    assert b"SOX9" in genes
    assert all(gene in report for gene in genes.split())

    (tmp_path / "report.html").write_bytes(report)
    tab.page.context.set_offline(True)
    tab.page.goto((tmp_path / "report.html").as_uri())
    assert (
        tab.page.locator("figure .js-plotly-plot").count() == tab.page.locator("figure").count() > 3
    )
    tab.page.close()


def test_a_damaged_project_leaves_the_work_alone(tab, tmp_path):
    (tmp_path / "cut.json").write_text('{"format": "panelsmith-pro')
    tab.open().fill("Type a number", 11).go("project")
    tab.upload("Open a project", tmp_path / "cut.json").shows("cut.json is damaged")
    tab.holds("m = 11")


def test_a_reload_keeps_each_tabs_own_work(tab, browser, server):
    other = Tab(browser, server).open("reference").choose("Choose a sample", "Human pancreas")
    tab.open().fill("Type a number", 12)
    other.go("design").fill("Type a number", 31)
    for each in (tab, other):
        each.page.reload()
    tab.holds("m = 12 genes").holds("in 8 types")
    other.holds("m = 31 genes").holds("in 14 types")
    other.page.close()


RELOAD_BEFORE_THE_SERVER_HEARS = """
const read = Storage.prototype.getItem;
Storage.prototype.getItem = function (key) {
    if (key === "panelsmith" && !read.call(this, "reloaded")) {
        this.setItem("reloaded", "yes");
        WebSocket.prototype.send = () => {};
        setTimeout(() => location.reload());
    }
    return read.call(this, key);
};
"""


def test_a_second_reload_before_the_work_is_back_loses_nothing(tab):
    tab.open().fill("Type a number", 12)
    tab.page.add_init_script(RELOAD_BEFORE_THE_SERVER_HEARS)
    tab.page.reload()
    tab.holds("m = 12 genes")


def test_a_table_offers_only_the_safe_download(tab):
    tab.open().click("By type", "tab").main.get_by_test_id("stDataFrame").first.hover()
    assert tab.main.get_by_label("Search").first.is_visible()
    assert not tab.main.get_by_label("Download as CSV").first.is_visible()
    assert tab.download(re.compile("CSV$")).decode("utf-8-sig").startswith("cell_type,")


@pytest.mark.parametrize(("kind", "start"), [("SVG", b"<svg"), ("PNG", b"\x89PNG")])
def test_a_figure_downloads(tab, kind, start):
    tab.open("project").press(kind).go("reference")
    tab.main.locator(".js-plotly-plot").first.hover()
    with tab.page.expect_download() as event:
        tab.main.locator('[data-title^="Download plot"]').first.click()
    assert event.value.path().read_bytes().startswith(start)


def test_the_owner_alone_continues_after_a_closed_tab_and_a_restart(browser, tmp_path):
    simulate_counts().write_h5ad(file := tmp_path / "mine.h5ad")
    with serve(work=(folder := tmp_path / "work")) as url, browser.new_context() as profile:
        tab = Tab(browser, url, context=profile).open("reference").fill("Or give its path", file)
        assert KEY not in tab.page.url
        genes = tab.go("design").fill("Type a number", 9).project()["genes"]
        tab.page.close()
        tab = Tab(browser, url, context=profile, owner=False).open()
        tab.shows("You last worked on mine.h5ad, 9 genes").click("Continue").holds("m = 9 genes")
    assert {entry.stat().st_mode & 0o077 for entry in (folder, *folder.iterdir())} == {0}

    with serve(file, work=folder) as url:
        visitor = Tab(browser, url, owner=False).open("project")
        assert "mine.h5ad" not in visitor.text() + visitor.sidebar.inner_text()
        visitor.go("reference").shows("use the address with the key").page.close()
        tab = Tab(browser, url).open().holds("mine.h5ad").holds("m = 25")
        tab.click("Continue").shows("the 9 genes that were saved")
        assert tab.project()["genes"] == genes
        tab.page.close()


def test_quick_input_is_all_taken(tab):
    tab.open().page.get_by_role("slider", name="Number of genes m").focus()
    for pause in (30, 120, 250, 400) * 4:
        tab.page.keyboard.press("ArrowRight")
        tab.page.wait_for_timeout(pause)
    tab.settle().holds("m = 41 genes").fill("Type a number", "").shows("stays at 41").go(
        "cells_of_interest"
    )

    first, second = (tab.main.locator("textarea").nth(number) for number in (0, 1))
    first.fill("CD3E, nonsense")
    place = second.bounding_box()
    second.click()
    tab.page.keyboard.type("LYZ, NKG7, GNLY, MS4A1", delay=80)
    tab.settle()
    assert (second.input_value(), second.bounding_box()) == ("LYZ, NKG7, GNLY, MS4A1", place)
    second.blur()
    tab.shows("4 matched")
