"""`python -m arknode` is the command line."""

import sys

from arknode.cli import main

if __name__ == "__main__":
    sys.exit(main())
