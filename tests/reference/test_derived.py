import gc
import weakref

import pytest

import panelsmith as ps


def test_a_statistic_is_computed_once_for_each_reference_and_argument(counts):
    reference, asked = ps.load_reference(counts, "cell_type"), []

    def cells_of(reference, code):
        asked.append(code)
        return reference.summary.sizes[code]

    merged = ps.load_reference(reference, merge={"type1": "type0"})
    found = [one.derived(cells_of, code) for one in (reference, merged) for code in (0, 1, 0)]
    assert found == [60, 60, 60, 120, 60, 120] and asked == [0, 1, 0, 1]


@pytest.mark.slow
def test_no_cache_keeps_a_reference_alive(counts):
    reference = ps.load_reference(counts, "cell_type")
    ps.assess_separation(reference, m=8, states=0.25, assay=ps.Fish(max_load=None))
    watched = weakref.ref(reference)
    del reference
    gc.collect()
    assert watched() is None
