"""The Gymnasium faces on the game."""
