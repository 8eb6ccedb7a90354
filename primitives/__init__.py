"""Types, primitives, expressions and programs."""
