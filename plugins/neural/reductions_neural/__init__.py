"""REINFORCE and PPO, in JAX."""

API = 1
