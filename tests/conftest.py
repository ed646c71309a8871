import os
import sys
from pathlib import Path

import pytest

import panelsmith as ps
from panelsmith.install import sample_path
from simulate import simulate_counts

os.environ["PANELSMITH_CACHE"] = os.environ["PANELSMITH_WORK"] = "off"  # The user's own folders.
MAIN = sys.modules["__main__"]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Streamlit's AppTest leaves its script as __main__, which a spawned process would run."""
    sys.modules["__main__"] = MAIN


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.path.relative_to(Path(__file__).parent).parts:
            item.add_marker("browser")
        elif "shared" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout, which may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder


@pytest.fixture(scope="session")
def pbmc():
    return ps.load_reference(sample_path("pbmc3k"), "cell_type")


@pytest.fixture(scope="session")
def pancreas():
    return ps.load_reference(sample_path("baron_pancreas_h1"), "cell_type")


@pytest.fixture
def counts():
    """Four types of 60 cells; g0 to g2 mark type0, g3 to g5 type1, and so on."""
    return simulate_counts()
