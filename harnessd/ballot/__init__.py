"""Ballots: a page on loopback where the user answers an agent's questions."""
