"""GOLF: optimism over a class of value functions."""

API = 1
