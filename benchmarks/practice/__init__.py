"""What the shipped prior is learnt from."""
