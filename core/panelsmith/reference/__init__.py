"""Datasets and labels become a Reference: summaries by type, and a sample of cells."""
