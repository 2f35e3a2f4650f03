"""A stand-in for the part of NBXplorer that arkd-wallet uses, answered from bitcoind."""
