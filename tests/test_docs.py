"""The manual's examples run, its links lead somewhere, and it lists every public name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import panelsmith
from panelsmith.cli import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
SHIPPED = ("sample_data/", "tests/export/", "--example")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


EXAMPLES = {
    page.stem: code
    for page, text in sorted(PAGES.items())
    if (code := "\n".join(block for block in blocks(text, "python") if "sample_data/" in block))
}
COMMAND_LINES = [
    line
    for _, text in sorted(PAGES.items())
    for line in "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    if line.startswith("panelsmith ") and any(part in line for part in SHIPPED)
]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for part in ("sample_data", "tests/export"):
        shutil.copytree(ROOT / part, folder / part)
    shutil.copy(ROOT / "sample_data/pbmc3k.h5ad", folder / "run.h5ad")
    return folder


@pytest.mark.parametrize("page", EXAMPLES)
@pytest.mark.slow
def test_python_examples_run(page, checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    names = {}
    exec(EXAMPLES[page], names)
    assert names["ps"] is panelsmith


@pytest.mark.parametrize("line", COMMAND_LINES, ids=lambda line: line.split()[1])
@pytest.mark.slow
def test_commands_succeed(line, checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    assert main(shlex.split(line, comments=True)[1:]) == 0


def test_links_lead_to_files():
    links = [
        (page, link)
        for page, text in PAGES.items()
        for link in re.findall(r"\]\(([^)#:]+)[#)]", text)
    ]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_links_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page.parent / file if file else page, anchor)
        for page, text in PAGES.items()
        for file, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", text)
    ]
    assert len(links) > 10
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []


def test_the_reference_lists_every_public_name_and_command():
    listed = set(re.findall(r"\w+", PAGES[ROOT / "docs/reference.md"]))
    assert {*panelsmith.__all__, *COMMANDS} - listed == set()


@pytest.mark.slow
def test_the_readme_shows_the_genes_that_are_chosen(pancreas):
    row = re.search(r"Twelve genes for RNAscope.*?---\|\n(.*?)\n", PAGES[ROOT / "README.md"], re.S)
    panel = panelsmith.select_panel(pancreas, m=12, assay=panelsmith.Fish(platform="rnascope"))
    assert sorted(re.findall(r"\w+", row[1])) == sorted(panel.genes)
