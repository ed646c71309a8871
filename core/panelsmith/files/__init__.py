"""Bytes, archives and small tables, in and out."""
