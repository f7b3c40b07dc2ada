"""Gives each lookup table the contents that it has once the model is loaded."""
