import math

import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.evidence.settings import TypedRow, TypedTable
from panelsmith.evidence.typed import EXAMPLES
from panelsmith.report.waterfall import MOST_BARS, waterfall_figure, waterfall_steps

FIRST, SECOND = EXAMPLES.values()


def table_of(*rows):
    return TypedTable(tuple(TypedRow(f"g{n}", *row) for n, row in enumerate(rows)))


def random_table(genes, seed):
    rng = np.random.default_rng(seed)
    q = rng.uniform(0.02, 0.98, (genes, 2)).tolist()
    return table_of(*((a, b, bool(rng.random() < a)) for a, b in q))


def slow_sum(rows):
    return sum(math.log(a / b if seen else (1 - a) / (1 - b)) for a, b, seen in rows)


def rows_with(typed, gene, side, q):
    rows = {row.gene: [row.q_a, row.q_b, row.detected] for row in typed.rows}
    rows[gene]["AB".index(side)] = q
    return rows.values()


@pytest.mark.parametrize(
    ("typed", "parts", "total", "ratio"),
    [
        (FIRST, [1.386, 0.693, -2.639, 0.588], 0.028, 1.029),
        (SECOND, [1.504, 0.981, 0.865, -1.609], 1.740, 5.70),
    ],
)
def test_the_worked_examples(typed, parts, total, ratio):
    evidence = ps.weigh_evidence(
        *zip(*((r.q_a, r.q_b, r.detected) for r in typed.rows), strict=True)
    )
    assert evidence.contributions == pytest.approx(parts, abs=1e-3)
    assert (evidence.log_lr, evidence.lr) == pytest.approx((total, ratio), abs=2e-3)
    assert ps.weigh_table(typed).log_lr == pytest.approx(total, abs=1e-3)


@pytest.mark.parametrize(
    ("q_a", "q_b", "ratio"),
    [(0.25, 0.2, 0.9375), (0.9, 0.2, 0.125), (0.3, 0.25, 0.9333), (0.05, 0.6, 2.375)],
)
def test_a_missed_gene(q_a, q_b, ratio):
    assert ps.weigh_evidence(q_a, q_b, False).lr == pytest.approx(ratio, abs=1e-4)


def test_a_gene_that_was_not_measured_adds_nothing():
    evidence = ps.weigh_evidence([0.9, 0.8, 0.05, 0.1], [0.2, 0.3, 0.6, 0.5], [1, 1, 0, None])
    assert evidence.lr == pytest.approx(28.5)
    assert evidence.probability(0.1) == pytest.approx(2.85 / (2.85 + 0.9))


def test_series_are_matched_by_gene():
    q_a, q_b = pd.Series({"x": 0.9, "y": 0.1}), pd.Series({"y": 0.5, "x": 0.3})
    evidence = ps.weigh_evidence(q_a, q_b, pd.Series({"y": False, "x": True}))
    assert evidence.contributions == pytest.approx(np.log([3, 1.8]))


def test_certainty_is_explained_and_keeps_its_direction():
    evidence = ps.weigh_evidence([0, 1, 0, 0], [0.5, 0, 0, 1e-5], [1, 0, 1, 1])
    assert np.isfinite(evidence.contributions).all()
    assert list(np.sign(evidence.contributions)) == [-1, -1, 0, -1]
    weighing = ps.weigh_table(table_of((0, 1, True), (1, 0, True), (1, 1, False)))
    assert "0.001" in evidence.notes[0] and "g0, g1 and g2" in weighing.notes[0]
    assert np.isfinite(ps.plausible_totals(weighing.table)).all()
    assert np.isfinite(waterfall_steps(weighing.table)["start"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([80], [0.2], [1]), "from 0 to 1"),
        (([0.8], [np.nan], [1]), "q_b"),
        (([0.8], [0.2], [3]), "True or False"),
        (([0.8, 0.1], [0.2], [1]), "one entry for each gene"),
        ((["high"], [0.2], [1]), "numbers"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.weigh_evidence(*arguments)


def test_verdicts_of_typed_tables():
    assert ps.weigh_table(FIRST).verdict.call == "undecided"
    hanging = ps.weigh_table(table_of((0.05, 0.9, True), (0.5, 0.5, True)))
    assert hanging.verdict.short == "B (tentative)" and "g0" in hanging.verdict.doubts[0]
    firm = ps.weigh_table(table_of(*[(0.9, 0.2, True)] * 5))
    assert firm.verdict.short == "A" and "no calibration" in firm.calibration_sentence


def test_the_simpler_rules_disagree_with_the_sum():
    rules = ps.simpler_rules(ps.weigh_table(FIRST))
    assert list(rules["verdict"]) == ["undecided", "A", "B"]


def test_tornado_and_leaving_out_against_a_loop():
    typed = random_table(8, seed=1)
    table = ps.weigh_table(typed, spread=0.05).table
    swings = ps.tornado(table)
    for row in swings.itertuples():
        for q, total in ((row.low, row.total_at_low), (row.high, row.total_at_high)):
            assert total == pytest.approx(slow_sum(rows_with(typed, row.gene, row.type, q)))
    assert (swings["total_at_high"] - swings["total_at_low"]).abs().is_monotonic_decreasing
    for row in ps.without_each_gene(table).itertuples():
        rest = [(r.q_a, r.q_b, r.detected) for r in typed.rows if r.gene != row.gene]
        assert row.total_without == pytest.approx(slow_sum(rest))


@pytest.mark.parametrize("seed", range(4))
def test_no_smaller_change_reverses_the_sum(seed):
    typed = random_table(5, seed)
    table = ps.weigh_table(typed).table
    found = ps.smallest_reversal(table)
    assert slow_sum(rows_with(typed, found.gene, found.type, found.needed)) == pytest.approx(0)
    odds = [q / (1 - q) for q in (found.now, found.needed)]
    almost = (odds[1] / odds[0]) ** 0.99
    for row in typed.rows:
        for side, q in (("A", row.q_a), ("B", row.q_b)):
            for moved in (q / (1 - q) * almost, q / (1 - q) / almost):
                total = slow_sum(rows_with(typed, row.gene, side, moved / (1 + moved)))
                assert total * table.log_lr > 0


def test_the_share_of_flips_against_geometry():
    # q_a is even on 0.4 to 0.6 and q_b on 0.3 to 0.5: b exceeds a on an eighth of the square.
    table = ps.weigh_table(table_of((0.5, 0.4, True)), spread=0.1).table
    totals = ps.plausible_totals(table, draws=20_000)
    assert (totals < 0).mean() == pytest.approx(1 / 8, abs=0.01)


def test_lower_detection_is_that_of_thinned_poisson_counts():
    weighing = ps.weigh_table(table_of((1 - math.exp(-2), 1 - math.exp(-0.4), False)))
    totals = ps.alternative_tables(weighing, efficiency=0.25).totals()
    assert list(totals["log_lr"]) == pytest.approx([-1.6, -0.4])


@pytest.mark.parametrize("genes", [1, 4, 300])
def test_the_waterfall_runs_from_zero_to_the_sum(genes):
    weighing = ps.weigh_table(random_table(genes, seed=2))
    steps = waterfall_steps(weighing.table)
    ends = (steps["start"] + steps["contribution"]).to_numpy()
    assert list(steps["start"]) == pytest.approx([0, *ends[:-2], 0])
    assert list(ends[-2:]) == pytest.approx([weighing.log_lr] * 2)
    assert len(steps) == min(genes, MOST_BARS) + 1
    assert len(waterfall_figure(weighing, every_gene=True).data[0].x) == genes + 1


def test_genes_that_hardly_count_share_a_bar():
    weighing = ps.weigh_table(table_of((0.95, 0.02, True), *[(0.55, 0.5, True)] * 12))
    assert list(waterfall_steps(weighing.table)["gene"][:-1]) == ["g0", "12 more"]


def test_a_verdict_that_hangs_on_a_gene_says_so_twice_alike():
    weighing = ps.weigh_table(table_of((0.9, 0.05, True), (0.6, 0.4, True)), spread=0)
    assert "without g0" in weighing.verdict.doubts[0]
    assert "Leaving out g0 makes it undecided." in weighing.sensitivity()


def test_a_gene_that_moves_the_sum_is_not_uninformative():
    rows = (0.002, 0.05, True), (0.5, 0.4, True), (0.002, 0.01, False)
    roles = ps.weigh_table(table_of(*rows)).table.roles
    assert list(roles) == ["negative", "weak", "uninformative"]
