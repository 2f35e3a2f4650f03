"""Tokens: who may call the HTTP API, and how much each may spend."""
