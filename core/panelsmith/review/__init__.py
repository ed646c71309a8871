"""Working through a list: its rows, any gene's case, edits, and what the reference lacks."""
