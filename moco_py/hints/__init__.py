"""Finds flags with which a refused model converts, and tries them before they are suggested.

`search` first applies the `repairs`, which keep the whole model, and then tries the `cuts`, from
the one that keeps the most `layers`. `wording` says what a cut leaves to the user.
"""
