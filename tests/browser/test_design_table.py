"""Working through the list on the Design page."""

import json
import re
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import openpyxl
from playwright.sync_api import expect


def genes(tab):
    return tab.main.locator("tr:not(.outside) button.symbol").all_inner_texts()


def button(tab, name):
    return tab.main.get_by_role("button", name=name, exact=True)


def look_up(tab, text):
    search = tab.main.get_by_role("searchbox")
    search.clear()
    search.press_sequentially(text)
    search.press("Enter")
    search.fill("")
    return tab.settle()


def test_keep_veto_swap_and_comment_in_place(tab):
    before = genes(tab.open())
    a, b, c = before[:3]
    top = button(tab, f"Keep {a}").bounding_box()["y"]
    tab.main.get_by_label(f"Comment on {b}", exact=True).press_sequentially("<i>c r</i>")
    button(tab, f"Keep {a}").click()  # At once, while the comment is still on its way.
    tab.settle()
    expect(button(tab, f"Keep {a}")).to_have_attribute("aria-pressed", "true")
    assert set(genes(tab)) == set(before)
    assert button(tab, f"Keep {a}").bounding_box()["y"] == top

    button(tab, f"Veto {b}").click()
    tab.settle().shows(f"Out: {b}.")
    assert set(before) - set(genes(tab)) == {b} and len(genes(tab)) == len(before)
    tab.go("order").go("design")
    expect(tab.main.get_by_label(f"Comment on {b}", exact=True)).to_have_value("<i>c r</i>")

    button(tab, f"Swap {c}").click()
    tab.settle().shows("Stand-ins").shows("cells. A deeper blue")
    offer = tab.main.get_by_role("button", name="Swap for").first
    stand_in, earlier = offer.inner_text().split()[-1], genes(tab)
    offer.click()
    assert set(earlier) ^ set(genes(tab.settle())) == {c, stand_in}
    assert genes(tab.click("Undo")) == earlier


def test_search_sort_and_look_up(tab):
    before = genes(tab.open())
    tab.press("By lineage").press("Gene")
    assert [gene[0] for gene in genes(tab)] == sorted(gene[0] for gene in before)
    tab.main.get_by_role("searchbox").fill(before[0].lower())
    assert before[0] in genes(tab) and len(genes(tab)) < len(before)
    look_up(tab, "esr1").shows("estrogen receptor 1").click("Add ESR1")
    assert set(genes(tab)) == {*before, "ESR1"}
    look_up(tab, "MS4A11").shows("perhaps")


def test_a_workbook_goes_out_and_comes_back(tab, tmp_path):
    tab.open()
    book = openpyxl.load_workbook(BytesIO(tab.download("Excel workbook")))
    sheet = book["Panel"]
    sheet["B2"], sheet["C3"], sheet["B4"] = "veto", "from Excel", "unsure"
    book.save(tmp_path / "panel.xlsx")
    tab.click("Load edits").page.locator("input[type=file]").set_input_files(
        tmp_path / "panel.xlsx"
    )
    tab.shows("1 vetoed and 1 comment").shows("'unsure' is no decision").settle()
    assert sheet["A2"].value not in genes(tab)
    comment = tab.main.get_by_label(f"Comment on {sheet['A3'].value}", exact=True)
    expect(comment).to_have_value("from Excel")


def test_one_click_takes_todays_symbols_and_a_missing_lineage(tab):
    look_up(tab.open(), "GNB2L1").click("Add GNB2L1").click("Use today's symbols")
    assert "RACK1" in genes(tab) and "GNB2L1" not in genes(tab)
    before = genes(tab.click("may lack Neutrophils"))
    tab.page.get_by_test_id("stPopoverBody").get_by_role("button", name="Add").click()
    assert {*before, "FCGR3B"} <= set(genes(tab.settle()))


def move_c(tab, key):
    """The separation in the headline, after a key on the slider."""
    tab.page.get_by_role("slider", name="Separation c").press(key)
    return float(re.search(r"\d\.\d+", tab.settle().main.locator("h5").first.inner_text())[0])


def test_c_changes_the_list_and_says_what_is_out_of_reach(tab):
    default = genes(tab.open())
    lowest = move_c(tab, "Home")
    assert set(genes(tab)) != set(default)
    assert move_c(tab, "End") > lowest
    tab.shows("out of reach")
    assert genes(tab.step("Undo").step("Undo")) == default

    move_c(tab, "End")
    tab.choose("Method", "SepSolve, as published").shows("SepSolve paper")
    expect(tab.page.get_by_role("slider", name="Separation c")).to_have_value("0.4")
    published = genes(tab)
    move_c(tab, "End")
    assert set(genes(tab)) != set(published)


def test_a_project_with_the_old_scale_of_c_keeps_its_genes_until_c_moves(tab):
    file = Path(__file__).parents[1] / "export/format-2.panelsmith.json"
    saved = tab.open("project").upload("Open a project", file).project()
    assert saved["genes"] == json.loads(file.read_bytes())["genes"]
    assert saved["choices"]["design"]["c"] is None
    move_c(tab.go("design"), "End")
    tab.shows("chosen again")
    assert len(genes(tab)) == len(saved["genes"])
    assert tab.step("Undo").project() == saved


def test_pairs_are_taken_whole_and_one_that_is_not_is_named_where_it_was_pasted(tab):
    tab.open().click("Modules and pairs")
    popover = tab.page.get_by_test_id("stPopoverBody")
    popover.locator("textarea").fill("CD47-SIRPA\nCCR5, NOSUCHGENE")
    popover.locator("textarea").blur()
    expect(popover).to_contain_text("CCR5 + NOSUCHGENE")
    assert {"CD47", "SIRPA", "CCR5"} & set(genes(tab.settle())) == {"CD47", "SIRPA"}


def test_nothing_overlaps_in_a_narrow_window(tab):
    tab.page.set_viewport_size({"width": 1100, "height": 800})
    tab.open().fill("Type a number", 60)
    scroller = tab.main.locator("#scroller")
    assert scroller.evaluate("box => box.scrollWidth <= box.clientWidth")
    cut_off = "cells => cells.filter(c => c.scrollWidth > c.clientWidth).map(c => c.textContent)"
    assert tab.main.locator(".clamp, thead th").evaluate_all(cut_off) == []
    line = tab.main.locator(".shapelayer path").last.bounding_box()
    numbers = tab.main.locator(".annotation-text").filter(has_not_text="c =").all()
    assert numbers and all(x.bounding_box()["x"] > line["x"] + line["width"] for x in numbers)
    tab.click("Dot plot", role="tab")
    ticks = [tick.bounding_box() for tick in tab.main.locator(".xtick:visible").all()]
    assert len(ticks) > 20
    assert all(a["x"] + a["width"] <= b["x"] + 1 for a, b in pairwise(ticks))
