"""`python -m mixtab` is the `mixtab` command."""

import sys

from mixtab.cli import main

if __name__ == "__main__":
    sys.exit(main())
