"""Benchmarks. Each module of `bench.groups` measures some rows; `python -m bench` runs them."""
