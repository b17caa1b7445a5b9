"""The compiled packages that only the model needs. An install leaves them out where it must."""

import sys
from importlib.util import find_spec

_NEEDED = ("numpy", "onnx", "onnxruntime", "sentencepiece")


def why_unsupported() -> str | None:
    """Why no model can run in this installation, as a clause. Imports none of the packages."""
    if not (missing := [name for name in _NEEDED if not _is_installed(name)]):
        return None
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"the model needs packages that are not installed for this {python} "
        f"({', '.join(missing)}); they come with Merkwerk on Python 3.11 to 3.14, but on an "
        "Intel Mac or macOS 13 only up to Python 3.13, and not on an older macOS"
    )


def _is_installed(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ImportError:
        return False
