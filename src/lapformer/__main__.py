"""`python -m lapformer`, which is also how torchrun starts it."""

import sys

from lapformer.cli import main

if __name__ == "__main__":
    sys.exit(main())
