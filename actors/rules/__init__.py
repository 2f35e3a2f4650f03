"""Decisions that several actors make in the same way."""
