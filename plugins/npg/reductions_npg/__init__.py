"""Natural policy gradient, from samples and exact."""

API = 1
