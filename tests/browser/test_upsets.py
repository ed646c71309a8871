"""Try to upset the dashboard: direct links, changes under a running job, and awkward names."""

from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

from dashboard import Tab, serve
from panelsmith.app.navigation import TITLES
from simulate import simulate_counts

AWKWARD = [
    "![x](/bait.png) **bold** :red[x] :smile:",
    '<img src="/bait.png"><a href="/bait">T</a>',
    "10",
    "β細胞 клетки " + "very long " * 12 + "end",
]


def test_a_direct_link_on_a_fresh_server_gets_the_menu(browser):
    with serve() as url:
        tab = Tab(browser, url).open("project").shows("Kept on this computer")
        assert "pbmc3k" in tab.page.get_by_test_id("stSidebar").inner_text()
        # Headless Chromium fetches no page icon, so its address is checked instead.
        icon = tab.page.locator('link[rel*="icon"]').get_attribute("href")
        assert icon.startswith("data:")
        tab.page.close()


@pytest.mark.parametrize("name", TITLES)
def test_each_page_opens_first_by_its_link(tab, name):
    tab.open(name)
    assert tab.page.get_by_role("dialog").count() == 0
    assert TITLES[name] in tab.page.locator('[aria-current="page"]').first.inner_text()
    assert tab.main.locator("h5").count() > 0
    assert tab.main.get_by_test_id("stAlertContentError").all_inner_texts() == []
    assert tab.main.get_by_role("link", name="Next: ").count() == 1


def test_a_sweep_outlives_a_reload_and_a_merge_leaves_no_stale_result(tab):
    tab.open("check").click("Best m and c", "tab").click("Try a range of sizes", jobs=False)
    tab.page.reload()
    tab.click("Best m and c", "tab", jobs=False)
    going_on = tab.main.get_by_role("button", name="Cancel").or_(
        tab.main.locator(".js-plotly-plot")
    )
    expect(going_on.first).to_be_visible()
    tab.go("reference").choose("Merge", "CD4 T", "CD8 T").click("Merge these types")
    tab.go("check").click("Best m and c", "tab")
    assert tab.main.locator(".js-plotly-plot").count() == 0
    tab.go("design").holds("in 7 types")


def test_a_refusal_shows_though_its_control_is_far_down_the_page(tab):
    tab.open("run").press("Cell inspector").press("Options")
    tab.fill("Add genes to the panel's", "no_such_gene")
    expect(tab.main.locator("h1")).not_to_be_in_viewport()
    expect(tab.main.get_by_test_id("stAlert").filter(has_text="no_such_gene")).to_be_in_viewport()


def test_awkward_names_stay_text_on_every_page(tab, tmp_path):
    data = simulate_counts(AWKWARD, cells=[60, 60, 60, 20], fold=2.5)
    data.var_names = [f"<b>*g{number}*</b>" for number in range(data.n_vars)]
    data.write_h5ad(tmp_path / "_awkward_ [file].h5ad")
    requests = []
    tab.page.on("request", lambda request: requests.append(urlparse(request.url).path))
    tab.open("reference").upload("Or upload your own", tmp_path / "_awkward_ [file].h5ad")
    tab.shows("_awkward_ [file].h5ad has 200 labelled cells in 4 types")
    seen = ""
    for name in TITLES:
        seen += tab.go(name).text().replace("\u2060", "")
        assert tab.main.locator('img[src*="bait"], a[*|href*="bait"]').count() == 0
    assert [name for name in AWKWARD if name not in seen] == []
    assert not [path for path in requests if "bait" in path]
