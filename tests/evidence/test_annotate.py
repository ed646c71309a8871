import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, nbinom

import panelsmith as ps
from panelsmith.evidence import query, scorer

TYPES, MARKERS, GENES = 5, 6, 34
NAMES = [f"g{n}" for n in range(GENES)]


def means_of(types):
    """Six markers a type, and four genes that all types share."""
    means = np.where(np.arange(GENES) // MARKERS == np.asarray(types)[:, None], 3.0, 0.05)
    means[:, TYPES * MARKERS :] = 2
    return means


def cells_of(counts, types=None):
    obs = pd.DataFrame(index=[f"c{n}" for n in range(len(counts))])
    if types is not None:
        obs["cell_type"] = pd.Categorical([f"type{k}" for k in types])
    return ad.AnnData(np.asarray(counts, dtype=np.float32), obs, pd.DataFrame(index=NAMES))


def draw(types, seed, efficiency=1.0, background=0.0):
    rng = np.random.default_rng(seed)
    means = means_of(types) * rng.lognormal(0, 0.4, (len(types), 1)) * efficiency + background
    return rng.poisson(means * rng.gamma(3, 1 / 3, means.shape))


def fitted_to(types):
    labels = np.repeat(types, 100)
    return ps.fit_detection(cells_of(draw(labels, 0), labels), "cell_type", NAMES)


@pytest.fixture(scope="module")
def model():
    return fitted_to(range(TYPES))


TRUTH = np.repeat(range(TYPES), [400, 200, 100, 60, 40])
EFFICIENCY = np.random.default_rng(3).lognormal(0, 0.8, GENES)
BACKGROUND = np.where(np.arange(GENES) < MARKERS, 0.05, 0.3)
RUN = draw(TRUTH, 1, EFFICIENCY, BACKGROUND)
LABELS = np.array([f"type{k}" for k in TRUTH])


@pytest.fixture(scope="module")
def run(model):
    return ps.annotate_file(model, cells_of(RUN, TRUTH))


def firm(calls):
    return (calls["cell_type"] != "undecided").to_numpy()


BLOOD = ["CD3D", "CD3E", "IL7R", "LTB", "CCR7", "CD8A", "CD8B", "CCL5", "GZMK", "NKG7", "GNLY"]
BLOOD += ["GZMB", "MS4A1", "CD79A", "TCL1A", "HLA-DRA", "LYZ", "S100A8", "CD14", "FCGR3A", "MS4A7"]
BLOOD += ["FCER1A", "CST3", "PPBP"]


def sorted_from(pbmc, *types):
    """A run of 300 cells of each type, and their labels."""
    sample = pbmc.sample
    rows = np.concatenate([np.flatnonzero(sample.codes == pbmc.type_code(t))[:300] for t in types])
    counts = sample.raw[rows][:, pbmc.genes.positions(BLOOD)]
    labels = np.array(pbmc.types)[sample.codes[rows]]
    return ad.AnnData(counts, var=pd.DataFrame(index=BLOOD)), labels


def test_efficiency_and_background_are_learned(run):
    learned = run.caller.scorer.measurement
    at = [NAMES.index(gene) for gene in run.genes]
    marks = np.array(at) < TYPES * MARKERS
    assert np.abs(np.log(learned.efficiency / EFFICIENCY[at]))[marks].mean() < 0.15
    assert np.abs(learned.background - BACKGROUND[at])[marks].mean() < 0.05


def test_firm_calls_are_right_and_the_others_are_not_passed_off(run):
    calls, sure = run.table, firm(run.table)
    assert sure.mean() > 0.7 and (calls["cell_type"] == LABELS)[sure].mean() > 0.99
    assert (calls["best_type"] == LABELS).mean() > 0.97
    assert (sure == (calls["verdict"].str.startswith("type") & ~calls["tentative"])).all()
    assert run.against("cell_type").to_numpy().sum() == run.counts.to_numpy().sum() == len(RUN)


def test_without_learning_one_gain_serves_all_probes(model):
    plain = ps.annotate_file(model, cells_of(RUN), fit_efficiency=False)
    assert (
        np.ptp(plain.caller.scorer.measurement.efficiency) == 0 and "as they are" in plain.notes[-1]
    )


def test_scores_against_scipy(run):
    learned, counts = run.caller.scorer, run.subject("c0").counts
    sizes, shape = np.exp(scorer.LOG_SIZES)[:, None], 1 / learned.measurement.dispersion
    slow = []
    for profile, centre, weights in zip(
        learned.profiles, learned.centres, learned.weights, strict=True
    ):
        by_size = nbinom.logpmf(counts, shape, shape / (shape + sizes * profile)).sum(axis=1)
        by_size += multivariate_normal(0, scorer.LOG_SIZE_SD**2).logpdf(scorer.LOG_SIZES)
        pattern = (learned.scale(counts[None])[0] - centre / 2) @ weights
        slow.append(scorer.COUNT_WEIGHT * by_size.max() + (1 - scorer.COUNT_WEIGHT) * pattern)
    assert np.ptp(learned.scores(counts[None])[0] - slow - learned.log_shares) < 1e-8


@pytest.mark.parametrize("learning_cells", [10_000, 300])
def test_the_order_of_cells_and_genes_changes_nothing(model, monkeypatch, learning_cells):
    monkeypatch.setattr(query, "LEARNING_CELLS", learning_cells)
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(len(RUN)), rng.permutation(GENES)
    shuffled = cells_of(RUN[rows])[:, columns].copy()
    backwards = ps.fit_detection(model.reference, None, NAMES[::-1])
    pd.testing.assert_frame_equal(
        backwards.annotate(shuffled).reset_index(drop=True),
        model.annotate(cells_of(RUN)).iloc[rows].reset_index(drop=True),
    )


def test_a_gene_that_was_not_measured_is_not_undetected(model):
    calls = model.annotate(cells_of(RUN)[:, 3:].copy())
    never_asked = ps.fit_detection(model.reference, None, NAMES[3:])
    pd.testing.assert_frame_equal(calls, never_asked.annotate(cells_of(RUN)))
    assert calls.attrs["missing"] == ["g0", "g1", "g2"]


def test_genes_in_another_case_or_as_ids(pbmc):
    genes = ["CD3D", "MS4A1", "LYZ", "NKG7"]
    ids = ["ENSG00000167286", "ENSG00000156738", "ENSG00000090382", "ENSG00000105374"]
    fitted = ps.fit_detection(pbmc, None, genes)
    counts = pbmc.sample.raw[:300, pbmc.genes.positions(genes)].toarray()
    plain, *others = (
        fitted.annotate(ad.AnnData(counts, var=pd.DataFrame(index=names)))
        for names in (genes, [gene.title() for gene in genes], ids)
    )
    for calls in others:
        pd.testing.assert_frame_equal(calls, plain)


def test_a_type_that_the_reference_lacks_is_not_called_firmly():
    sure = firm(fitted_to([0, 1, 3, 4]).annotate(cells_of(RUN)))
    assert sure[TRUTH == 2].mean() < 0.05 < 0.6 < sure[TRUTH != 2].mean()


def test_another_tissue_does_not_fit(model):
    other = RUN[:, np.argsort(np.arange(GENES) % MARKERS, kind="stable")]
    result = ps.annotate_file(model, cells_of(other))
    assert not firm(result.table).any() and "does not fit" in result.headline
    assert set(result.probes["verdict"]) == {"cannot tell"}
    assert "does not fit" in ps.run_report(result)
    with pytest.raises(ps.PanelsmithError, match="does not fit"):
        ps.design_next(result)


@pytest.mark.parametrize("rows", [slice(400, 600), slice(400, 420), slice(0, 800, 40), slice(0, 1)])
def test_one_sorted_type_and_few_cells(model, rows):
    calls = model.annotate(cells_of(draw(TRUTH, 2)[rows]))
    assert (calls["cell_type"] == LABELS[rows])[firm(calls)].all() and firm(calls).mean() > 0.6


def test_a_run_of_two_types_is_not_split_among_the_absent_ones(pbmc):
    cells, labels = sorted_from(pbmc, "CD4 T", "B")
    calls = ps.fit_detection(pbmc, None, BLOOD).annotate(cells)
    assert (calls["cell_type"] == labels).mean() > 0.8


@pytest.mark.parametrize("count", [600, 680])
def test_a_run_of_close_relatives_is_named_only_tentatively(pbmc, count):
    cells, labels = sorted_from(pbmc, "CD4 T", "CD8 T", "NK")
    cells, labels = cells[:count].copy(), labels[:count]
    calls = ps.fit_detection(pbmc, None, BLOOD).annotate(cells)
    assert firm(calls).mean() < 0.05 and (calls["verdict"] == labels).mean() > 0.5


def test_a_few_shared_genes_do_not_make_another_tissue_fit(pbmc):
    noise = np.random.default_rng(0).poisson(0.15, (1000, 12))
    cells = ad.AnnData(
        noise, var=pd.DataFrame(index=[*BLOOD[::3], "GFP", "tdTomato", "WPRE", "Cre"])
    )
    result = ps.annotate_file(ps.fit_detection(pbmc, None, BLOOD[::3]), cells)
    assert not result.fits and "shared genes" in result.headline
    assert "8 of the run's 12" in result.notes[0] and "GFP, tdTomato" in result.notes[1]


def test_empty_cells_are_undecided(model):
    for counts in (np.zeros((30, GENES)), np.r_[np.zeros((30, GENES)), RUN]):
        result = ps.annotate_file(model, cells_of(counts))
        empty = result.table[:30]
        assert set(empty["reason"]) == {"no counts"} and set(empty["verdict"]) == {"undecided"}
        assert list(empty["probability"]) == pytest.approx([1 / TYPES] * 30)
        assert result.inspect("c0").verdict.call == "undecided" and len(result.probes) == GENES
        assert result.probe_sentence in ps.run_report(result)


def test_two_cells_in_one_are_named_as_both(model):
    result = ps.annotate_file(model, cells_of(np.r_[RUN[:30] + RUN[400:430], RUN]))
    found = result.table[:30].query("reason == 'like a doublet'")
    told = result.inspect(found.index[0]).verdict.sentence
    assert all(words in told for words in ("two cells in one", "type0", "type1"))
    assert len(found) >= 10
    assert {*found["best_type"], *found["doublet_with"]} == {"type0", "type1"}


@pytest.fixture(scope="module")
def damaged(model):
    counts, rng = RUN.copy(), np.random.default_rng(0)
    counts[:, 1], counts[:, 7] = 0, rng.permutation(counts[:, 7])
    counts[:, 2] = rng.binomial(counts[:, 2], 0.05 / EFFICIENCY[2])
    return ps.annotate_file(model, cells_of(counts))


def test_probe_verdicts(damaged):
    verdicts = damaged.probes["verdict"]
    assert list(verdicts[["g1", "g7", "g2"]]) == ["failed", "unspecific", "weak"]
    assert set(verdicts.drop(["g1", "g7"])[NAMES[3:7] + NAMES[8:30]]) <= {"worked", "weak"}
    assert not verdicts[NAMES[30:]].isin(["failed", "unspecific"]).any()


def test_a_probe_whose_type_is_absent_is_not_blamed(model):
    verdicts = ps.annotate_file(model, cells_of(RUN[:760])).probes["verdict"]
    assert set(verdicts[NAMES[24:30]]) == {"cannot tell"}


@pytest.mark.slow
def test_version_2_replaces_bad_probes_and_serves_the_confused_pair(pbmc):
    genes = ["CD3D", "CD3E", "IL32", "MS4A1", "CD79A", "LYZ", "S100A8", "FCGR3A", "GNLY", "GZMB"]
    counts = pbmc.sample.raw[:, pbmc.genes.positions(genes)].toarray()
    counts[:, 3] = 0
    cells = ad.AnnData(np.c_[counts, counts[:, 0]], var=pd.DataFrame(index=[*genes, "GFP"]))
    result = ps.annotate_file(ps.fit_detection(pbmc, None, genes), cells)
    second = ps.design_next(result, ps.Design(require=["LYZ"]), add=3)
    assert set(genes) - set(second.panel.genes) == {"MS4A1"} and len(second.panel.genes) == 14
    assert second.changes.set_index("gene")["change"]["GFP"] == "kept"
    pair = second.pairs.set_index(["a", "b"]).loc["CD4 T", "CD8 T"]
    assert pair["after"] < pair["before"] / 1.5
    assert ps.design_next(result, second.panel.design, add=3).panel.design == second.panel.design
    required = ps.design_next(result, ps.Design(require=["MS4A1"]), add=0)
    assert set(required.panel.genes) == {*genes, "GFP"} and "probe: MS4A1" in required.headline


def test_version_2_is_smaller_where_the_reference_has_no_more_genes(damaged):
    second = ps.design_next(damaged, add=1)
    assert set(NAMES) - set(second.panel.genes) == {"g1", "g7"}
    assert "no further gene to offer for 3 places" in second.headline


def test_a_background_in_a_run_is_not_detected(model):
    result = ps.annotate_file(model, cells_of(draw(TRUTH, 1, 3.0, 0.4)))
    inspection = result.inspect("c0")
    assert (inspection.frame().set_index("gene")["threshold"][NAMES[:30]] > 0).all()
    assert any("not detected" in note for note in inspection.notes)


def test_the_inspector_gives_the_runs_verdict_and_its_bars_add_up_to_it(run):
    for cell, row in pd.concat([run.table[::40], run.table.groupby("reason").head(3)]).iterrows():
        inspection = run.inspect(cell)
        assert inspection.table.names == (row["best_type"], row["doublet_with"] or row["runner_up"])
        for verdict in (inspection.verdict, run.inspect(cell, "type3", "type4").verdict):
            assert (verdict.call, verdict.tentative) == (row["verdict"], row["tentative"])
        parts = run.inspect(cell, row["best_type"], row["runner_up"]).frame()
        assert parts["contribution"].sum() == pytest.approx(row["log_lr"])


def test_edits_move_the_evidence_as_the_textbook_says_and_the_verdict_with_it(run):
    cell = run.table.query("reason == '' and best_type == 'type0'")["log_lr"].idxmin()
    before = run.inspect(cell)
    (a, b), frame = before.table.names, before.frame().set_index("gene")
    gene = frame.query("detected == True")["contribution"].idxmax()
    same = run.inspect(cell, q={(b, gene): frame["q_b"][gene]})
    assert same.log_lr == pytest.approx(before.log_lr)
    after = run.inspect(cell, q={(a, gene): 0.001})
    moved = frame["weight"][gene] * np.log(0.001 / frame["q_a"][gene])
    assert after.log_lr - before.log_lr == pytest.approx(moved)
    ranking = after.ranking.set_index("type")["log_lr"]
    assert ranking[a] - ranking[b] == pytest.approx(after.log_lr)
    flipped = run.inspect(cell, q={(a, name): 0.001 for name in NAMES[:MARKERS]})
    assert flipped.verdict.short != "type0" and "from 'type0' to" in flipped.remarks[0]
    assert run.inspect(cell, detected={gene: False}).log_lr < before.log_lr
    reversal = ps.smallest_reversal(before.table)
    tipped = run.inspect(cell, q={(reversal.type, reversal.gene): reversal.needed})
    assert tipped.log_lr == pytest.approx(0, abs=1e-6)


def test_twins_are_named_by_their_lineage():
    def twins(types, seed):
        return draw(np.where(types == 1, 0, types), seed)

    labels = np.repeat(range(TYPES), 100)
    reference = ps.load_reference(cells_of(twins(labels, 0), labels), "cell_type")
    result = ps.annotate_file(ps.fit_detection(reference, None, NAMES), cells_of(twins(TRUTH, 1)))
    tree, table = reference.lineages, result.table
    family = tree.names[tree.common([0, 1])]
    assert (table["lineage"][TRUTH < 2] == family).mean() > 0.7 > firm(table)[TRUTH < 2].mean()
    assert (table["lineage"] == table["cell_type"])[firm(table)].all()
    assert tree.names[tree.root] not in set(table["lineage"])
    assert family in result.inspect(table.index[table["lineage"] == family][0]).verdict.sentence
    assert f"{(table['cell_type'] == 'undecided').sum()} undecided" in result.headline
    assert f"{(table['group'] == 'unnamed').sum()} stay unnamed" in result.headline


def test_no_chance_is_surer_than_the_references_labels():
    types = np.repeat(range(TYPES), 200)
    impure = np.where(np.arange(1000) % 200 < 10, (types + 1) % TYPES, types)
    for labels, sure in ((types, True), (impure, False)):
        fitted = ps.fit_detection(cells_of(draw(types, 0), labels), "cell_type", NAMES)
        calls = fitted.annotate(cells_of(RUN))
        assert ((calls["probability"] > 0.99).mean() > 0.01) == sure and firm(calls).mean() > 0.6


def test_faulty_probes_count_for_nothing_unless_the_user_trusts_them(model, damaged):
    cells = damaged.query.source
    assert damaged.left_out == ["g1", "g7"]
    never_measured = ps.fit_detection(model.reference, None, damaged.genes)
    pd.testing.assert_frame_equal(damaged.table, never_measured.annotate(cells))
    overruled = ps.annotate_file(model, cells, trusted=["G7"], left_out=["g20"])
    assert overruled.left_out == ["g1", "g20"] and "g7" in overruled.genes
    assert set(NAMES) - set(ps.design_next(overruled).panel.genes) == {"g1", "g20"}


def test_a_dead_probe_is_reported_though_the_reference_lacks_its_gene(model):
    var = pd.DataFrame(index=[*NAMES, "dead", "GFP"])
    cells = ad.AnnData(np.c_[RUN, np.zeros(800), RUN[:, 0]], var=var)
    verdicts = ps.annotate_file(model, cells).probes["verdict"]
    assert list(verdicts[["dead", "GFP"]]) == ["failed", "cannot tell"]


@pytest.mark.parametrize(("placed", "verdict"), [(True, "cannot tell"), (False, "unspecific")])
def test_a_probe_that_draws_a_stripe_is_not_blamed(model, placed, verdict):
    rng, counts = np.random.default_rng(0), RUN.copy()
    xy = rng.uniform(0, 300, (800, 2))
    counts[:, 7] = rng.poisson(np.where(xy[:, 0] < 60, 4, 0.1))
    cells = cells_of(counts)
    cells.obsm["spatial"] = xy if placed else rng.permutation(xy)
    assert ps.annotate_file(model, cells).probes["verdict"]["g7"] == verdict


def test_of_very_many_genes_the_best_name_the_cells_and_all_are_judged(model, monkeypatch):
    monkeypatch.setattr("panelsmith.evidence.markers.MOST_MARKERS", 15)
    counts = RUN.copy()
    counts[:, :4] = 0
    result = ps.annotate_file(model, cells_of(counts))
    assert len(result.genes) == 15 and len(result.probes) == GENES
    assert result.left_out == NAMES[:4] and (result.table["best_type"] == LABELS).mean() > 0.85


def test_explorer_gets_a_file_for_each_region_with_its_own_ids(model):
    cells = cells_of(RUN)
    cells.obs["sample"] = np.repeat(["left", "right"], 400)
    assert list(ps.annotate_file(model, cells).explorer_tables()) == [""]
    cells.obs_names = [f"{name}_aa{k % 400}-1" for k, name in enumerate(cells.obs["sample"])]
    result = ps.annotate_file(model, cells)
    right = result.explorer_tables()["right"]
    assert right["cell_id"][0] == "aa0-1" and list(right["group"]) == list(
        result.table["group"][400:]
    )


def test_q_is_the_runs_with_the_references_beside_it(run, model):
    frame = run.inspect("c0", "type0", "type1").frame().set_index("gene")
    seen = (RUN[TRUTH == 0] > frame["threshold"][NAMES].to_numpy()).mean(axis=0)
    assert run.detections.q()[0, [run.genes.index(gene) for gene in NAMES]] == pytest.approx(
        seen, abs=0.05
    )
    assert frame["q_a_reference"][NAMES].to_numpy() == pytest.approx(model.q.loc["type0"], abs=0.05)
    theirs = run.inspect("c0", "type0", "type1", q_from="reference").frame()[:-1]
    assert list(theirs["q_a"]) == pytest.approx(list(theirs["q_a_reference"]))


@pytest.mark.parametrize(("section", "gap"), [("one", 9), ("two", 9), ("one", 57)])
def test_a_close_neighbour_in_the_same_section_explains_a_stray_marker(model, section, gap):
    counts = draw(TRUTH, 2)
    counts[0, :12], counts[400, 6] = [4] * 6 + [2] + [0] * 5, 15
    cells = cells_of(counts)
    cells.obsm["spatial"] = np.c_[np.arange(800.0) * gap, np.zeros(800)]
    cells.obsm["spatial"][400] = 0, gap
    cells.obs["section"] = ["one"] * 400 + [section] * 400
    inspection = ps.annotate_file(model, cells).inspect("c0", "type0", "type1")
    told = " ".join(inspection.remarks)
    assert ("c400" in told and "15 counts" in told) == ((section, gap) == ("one", 9))
    assert ("No neighbour" in told) == ("c400" not in told) and f"{gap} µm" in told


def test_counts_under_a_threshold_that_speak_for_the_rival_are_explained(model):
    counts = draw(TRUTH, 2)
    counts[0, :12], counts[400, 6] = [4] * 6 + [3] + [0] * 5, 15
    cells = cells_of(counts)
    cells.obsm["spatial"] = np.c_[np.arange(800.0) * 9, np.zeros(800)]
    cells.obsm["spatial"][400] = 0, 9
    strict = ps.fit_detection(model.reference, None, NAMES, thresholds={"g6": 4})
    inspection = ps.annotate_file(strict, cells).inspect("c0", "type0", "type1")
    row = inspection.frame().set_index("gene").loc["g6"]
    assert row["contradicts"] and not row["detected"]
    assert "g6" in inspection.remarks[0] and "c400" in inspection.remarks[0]
    assert "opposite" in inspection.notes[-1] and "g6" in inspection.notes[-1]


def test_cells_that_share_an_id_are_inspected_by_row(model):
    cells = cells_of(RUN)
    with pytest.warns(UserWarning, match="not unique"):
        cells = ad.concat([cells[:400], cells[400:].copy(), cells[:1]])
    result = ps.annotate_file(model, cells)
    assert result.subject(result.cell_id(800)).counts.sum() == RUN[0].sum()


def test_the_download_keeps_the_runs_own_labels(run):
    saved = run.to_anndata()
    assert list(saved.obs["cell_type_in_file"]) == list(LABELS) and (saved.X == RUN).all()
    assert list(saved.obs["group"]) == list(run.groups["group"])


def test_files_that_cannot_be_annotated(model):
    values = RUN[:50].astype(float)
    gap = values.copy()
    gap[7, 2] = np.nan
    for cells, message in (
        (ad.AnnData(values[:, :2], var=pd.DataFrame(index=["x", "y"])), "none of the markers"),
        (cells_of(values[:0]), "no cells"),
        (cells_of(values - values.mean(axis=0)), "scaled"),
        (cells_of(gap), "g2 in cell c7"),
    ):
        with pytest.raises(ps.PanelsmithError, match=message):
            model.annotate(cells)
