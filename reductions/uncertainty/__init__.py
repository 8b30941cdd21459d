"""Uncertainty sets: what nature may do to each pair's law."""
