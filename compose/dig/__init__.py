"""The dig loop."""
