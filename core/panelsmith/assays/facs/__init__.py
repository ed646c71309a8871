"""FACS: antibodies, gates and the sort plan."""
