from playwright.sync_api import expect

PIXELS = """(plot, [x, y]) => {
    const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
    return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
}"""


def click_square(tab, column, row):
    plot = tab.main.locator(".js-plotly-plot:has(.hm)").first
    plot.scroll_into_view_if_needed()
    tab.page.mouse.move(*(place := plot.evaluate(PIXELS, [column, row])))
    expect(plot.locator(".hovertext")).to_be_visible()
    tab.page.mouse.click(*place)
    return tab.settle()


def test_the_verdict_opens_a_pair_and_a_pasted_list_is_compared(tab):
    tab.open("check").shows("25 genes should identify")
    tab.click("Confusions", "tab").shows("The best genes to add")
    click_square(tab, 7, 0).shows("of B is taken for NK")
    tab.choose("Against", "Dendritic").shows("of B is taken for Dendritic")

    tab.click("Add to the panel").click("Verdict", "tab").shows("26 genes").shows("kept from an")
    tab.click("Undo").shows("25 genes should identify")
    tab.click("Scores", "tab").shows("Expect a score of").shows("as papers do")

    tab.click("Variation", "tab").shows("of the variation within a type").shows("A map (t-SNE)")

    tab.click("Compare", "tab").fill("Genes of another panel", "CD3D, MS4A1, nonesuch")
    tab.click("Add this list").shows("No panel can be called the best")
    tab.click("Side by side", "tab").shows("no single gene of the reference matches: nonesuch")
    tab.click("Add or edit panels", "tab").click("Edit")
    dialog = tab.page.get_by_role("dialog")
    dialog.locator("textarea").fill("CD3D, MS4A1, LYZ")
    dialog.get_by_role("button", name="Save the list").click()
    tab.settle().shows("Current panel tells the types apart best")
    tab.choose("Another method", "SepSolve, as").click("Add its panel").shows(
        "as published, m = 25"
    )


def test_one_click_applies_a_point_and_keeps_the_map(tab):
    tab.open("check").click("Best m and c", "tab").fill("Most genes to try", 10)
    tab.press("Separation c").click("Try a range of c")
    click_square(tab, 1, 2).shows("You have m = 5 and c = ").shows("Click a square")
