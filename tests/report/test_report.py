from html.parser import HTMLParser

import pytest

import panelsmith as ps
from panelsmith.cli import main
from simulate import simulate_counts, simulate_tissue

HOSTILE = "</script><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += "" if self.tags[-1:] in (["script"], ["style"]) else data


@pytest.fixture(scope="module")
def made():
    reference = ps.load_reference(simulate_counts([HOSTILE, "β細胞", "7"], cells=[60, 60, 20]))
    panel = ps.select_panel(reference, m=5, c=0.65, exclude=["g1"], assay=ps.Fish(max_load=4000))
    return reference, panel, ps.panel_report(reference, panel)


@pytest.mark.slow
def test_it_holds_the_verdict_genes_checklist_caveats_and_parameters(made):
    reference, panel, report = made
    text = Page(report).text
    verdict = ps.assess_separation(reference, m=5, c=0.65, exclude=["g1"], assay=panel.design.assay)
    expected = [
        *verdict.sentences,
        ps.check_order(reference, None, panel).verdict,
        *reference.notes,
    ]
    expected += [
        *panel.genes,
        "m = 5, c = 0.65",
        "We excluded g1",
        "4000 transcripts per 10,000",
        "Borozan",
    ]
    assert [words for words in expected if words not in text] == []


@pytest.mark.slow
def test_it_loads_nothing_and_names_stay_text(made):
    page = Page(made[2])
    assert HOSTILE in page.text
    assert "img" not in page.tags
    assert not page.attributes & {"src", "href", "onerror"}


def test_a_reference_too_small_to_score_still_gets_a_report(tmp_path):
    simulate_counts(2, cells=2).write_h5ad(tmp_path / "tiny.h5ad")
    assert (
        main(["report", str(tmp_path / "tiny.h5ad"), "-m", "3", "--out", str(tmp_path / "r.html")])
        == 0
    )
    assert "could not be scored" in Page((tmp_path / "r.html").read_text(encoding="utf-8")).text


@pytest.mark.slow
def test_it_has_the_files_goals_and_run_of_a_larger_study():
    files = [simulate_counts(genes=200, seed=seed) for seed in range(3)]
    reference = ps.load_reference(files[:2], "cell_type")
    goals = {"states": 0.25, "gene_sets": {"mine": ["g3", "g150"]}, "per_set": 3, "prefer": ["g90"]}
    panel = ps.select_panel(reference, m=16, base=["g0", "NOSUCHGENE"], **goals)
    run = ps.annotate_file(ps.fit_detection(reference, None, panel.measured), files[2])
    text = Page(ps.panel_report(reference, panel, run=run)).text
    expected = [
        run.headline,
        *panel.table["reason"],
        *panel.sets["reason"],
        *panel.passed_over["reason"],
        *reference.donors.files,
        "measured by leaving each file out",
        f"Variation within types was given {panel.spent['states']} genes",
        "of the variation within a type",
        "not ordered again: g0.",
        "Not in the reference: NOSUCHGENE.",
    ]
    assert [words for words in expected if words not in text] == []


@pytest.mark.slow
def test_the_command_reports_clusters_as_clusters_and_takes_a_run(counts, tmp_path):
    del counts.obs["cell_type"]
    file, out = tmp_path / "cells.h5ad", tmp_path / "report.html"
    counts.write_h5ad(file)
    assert main(["report", str(file), "-m", "8", "--run", str(file), "--out", str(out)]) == 0
    text = Page(out.read_text(encoding="utf-8")).text
    assert "Leiden" in text and "labelled by" not in text and "The run: cells.h5ad" in text


@pytest.mark.slow
def test_the_methods_say_when_the_expected_score_comes_from_donors():
    reference = ps.load_reference(simulate_tissue(), "cell_type")
    text = Page(ps.panel_report(reference, ps.select_panel(reference, m=3))).text
    assert "expect in a new donor was that of the groups held out" in text
    assert "fixed allowance" not in text
