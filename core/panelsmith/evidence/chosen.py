"""Moved to `model`."""

from panelsmith.evidence.model import inspect_chosen as inspect_chosen
