"""Score many candidates at once, and a few of them exactly."""
