"""The built-in libraries."""
