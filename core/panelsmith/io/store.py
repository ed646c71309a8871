"""The former names of io/container.py."""

from panelsmith.io.container import OpenContainer as OpenStore

__all__ = ["OpenStore"]
