import socket
import sys

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.reference import dask_cluster as cluster
from simulate import simulate_counts
from storage import (
    FORMS,
    assert_same_reference,
    in_form,
    save,
    streamed,  # noqa: F401
)

pytestmark = [pytest.mark.usefixtures("streamed"), pytest.mark.slow]


def local_cluster(workers):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as running:
        yield running.scheduler_address


@pytest.mark.parametrize("store", [None, "gzip.h5ad"])
@pytest.mark.parametrize("form", FORMS)
def test_a_cluster_gives_the_same_reference(form, store, address, tmp_path, monkeypatch):
    monkeypatch.setattr("panelsmith.reference.scan.SAMPLE_VALUES", 8_000)
    data = in_form(simulate_counts(cells=120), form)
    given, expected = save(data, tmp_path / store) if store else data, ps.load_reference(data)
    # The workers are other processes, so this stops only a pass that is made here.
    monkeypatch.delattr("panelsmith.reference.passes._streamed")
    assert expected.is_sampled
    assert_same_reference(ps.load_reference(given, cluster=address), expected)


def test_a_workers_findings_reach_the_user(counts, address, tmp_path):
    path = save(counts, tmp_path / "a.h5ad")
    opened = ps.load_reference(path)
    counts.X.data[-1] = np.nan
    save(counts, path)
    with pytest.raises(ps.PanelsmithError, match=r"On a worker.*has changed"):
        ps.load_reference(opened, values="log", cluster=address)
    with pytest.raises(ps.PanelsmithError, match=r"NaN.* in cell cell239"):
        ps.load_reference(path, cluster=address)


def test_a_cluster_without_workers(counts, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1.5)
    with local_cluster(0) as idle, pytest.raises(ps.PanelsmithError, match="has no workers"):
        ps.load_reference(counts, cluster=idle.scheduler_address)


def test_nobody_answers(counts, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ps.PanelsmithError, match="No Dask scheduler answers"):
            ps.load_reference(counts, cluster=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    with pytest.raises(ps.PanelsmithError, match="must be a scheduler's address"):
        ps.load_reference(counts, cluster=" ")


def test_without_the_extra(counts, address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ps.PanelsmithError, match="'cluster' extra"):
        ps.load_reference(counts, cluster=address)
