"""Which fluorophore goes on which marker."""
