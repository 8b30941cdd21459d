"""Q-learning, for one objective or several in order."""

API = 1
