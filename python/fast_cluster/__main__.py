"""``python -m fast_cluster`` is the ``fast-cluster`` command."""

import sys

from ._cli import main

if __name__ == "__main__":
    sys.exit(main())
