"""Agents that play the game."""
