"""The whole story of a wallet, told on a private devnet. Needs the `devnet` extra."""
