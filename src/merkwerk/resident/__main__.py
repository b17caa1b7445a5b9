"""How a thin client starts the resident, given the home."""

import os
import sys

# As nobody's child, it does not end with the window that started it.
if hasattr(os, "fork") and os.fork():
    os._exit(0)

from merkwerk.resident.process import main

main(sys.argv[1])
