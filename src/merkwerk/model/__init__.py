"""The embedding model: fetched once, converted to int8, and run locally on onnxruntime.

Importing this package is instant, since the heavy libraries are imported on use.
"""

from merkwerk.model.encoder import Model
from merkwerk.model.errors import ModelUnavailable
from merkwerk.model.packages import why_unsupported
from merkwerk.model.prepare import damage, fetch, is_prepared, load
from merkwerk.settings import DEFAULT_MODEL

__all__ = [
    "DEFAULT_MODEL",
    "Model",
    "ModelUnavailable",
    "damage",
    "fetch",
    "is_prepared",
    "load",
    "why_unsupported",
]
