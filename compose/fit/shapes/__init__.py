"""Shapes learnt from the rows: a long ridge model is fitted first, and a short formula then imitates it."""
