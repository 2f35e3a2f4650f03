"""A regtest chain, a development operator and their HTTP server. Needs the `devnet` extra."""
