"""FISH: rules, crowding and the order."""
