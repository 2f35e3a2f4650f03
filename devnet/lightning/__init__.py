"""The other side of a swap: solvers, a model of Lightning, and a server of Lightning addresses."""
