"""The finishing step: it chooses and weighs the terms that agents found."""
