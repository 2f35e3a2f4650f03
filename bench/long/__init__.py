"""Runs that take too long for `make bench`, and start only when named. Each is like a group."""
