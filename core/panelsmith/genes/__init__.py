"""Names, ids, species and families; lists as people keep them."""
