"""The standard streams of a process that a client talks to. Thin clients import this."""

import os
import sys


def take_input() -> int:
    """Move the input off descriptor 0. While that is being read, Windows cannot load numpy."""
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        standard_input, handle = -10, ctypes.c_void_p(msvcrt.get_osfhandle(0))
        ctypes.windll.kernel32.SetStdHandle(standard_input, handle)
    return pipe
