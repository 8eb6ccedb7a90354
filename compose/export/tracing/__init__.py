"""Run a primitive on symbolic values, to learn the basic operations that an export must print."""
