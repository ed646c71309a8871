import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

explain = runpy.run_path(str(Path(__file__).parents[1] / "tasks.py"))["explain"]
NO_BUILD = "ERROR: No matching distribution found for h5py>=3.11\n"


def test_a_python_without_builds_gets_one_sentence_that_names_it():
    sentence = explain(NO_BUILD)
    assert f"Python 3.{sys.version_info.minor} " in sentence and "\n" not in sentence


def test_a_lost_connection_is_not_blamed_on_the_python():
    errors = "WARNING: Retrying (Retry(total=4)) after connection broken\n" + NO_BUILD
    assert explain(errors) == errors


@pytest.mark.slow
def test_printed_tables_are_utf8_under_any_code_page(tmp_path):
    table = "gene,q_a,q_b,detected\nIFN-γ,0.9,0.05,yes\nNKG7,0.3,0.95,no\n"
    (path := tmp_path / "q.csv").write_text(table, encoding="utf-8")
    command = [sys.executable, "-m", "panelsmith", "weigh", path]
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=settings, check=True)
    assert "IFN-γ" in done.stdout.decode("utf-8")
