"""A file or folder becomes a Dataset; one reader a format."""
