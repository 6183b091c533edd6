"""Entry point of `python -m race`."""

import os
import sys

# These pin OpenBLAS to slower kernels. It reads them as it loads, so they go before any import.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from race.cli import main

sys.exit(main())
