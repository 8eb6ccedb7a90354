"""The game and its Gymnasium environments."""
