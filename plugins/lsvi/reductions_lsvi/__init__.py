"""LSVI-UCB and lexicographic linear RL."""

API = 1
