"""Robust natural actor-critic."""

API = 1
