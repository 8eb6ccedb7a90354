"""How labels follow from scores."""
