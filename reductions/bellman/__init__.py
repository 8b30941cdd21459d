"""The host's own Bellman arithmetic: sweeps, policy evaluation and proofs."""
