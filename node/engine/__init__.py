"""Wiring a node together, and the links by which calls reach it."""
