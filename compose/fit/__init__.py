"""From a table and its labels to a model: the search, the finishing step and cross-validation."""
