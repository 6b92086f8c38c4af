from .encoder import Encoder
from .errors import DamagedModel, DssmError, InvalidInput
from .formats.bundle import Bundle
from .inspection.explanation import Explanation, Word, explain
from .inspection.similar import Similar, similar
from .progress import SILENT, Progress

__all__ = [
    "SILENT",
    "Bundle",
    "DamagedModel",
    "DssmError",
    "Encoder",
    "Explanation",
    "InvalidInput",
    "Progress",
    "Similar",
    "Word",
    "explain",
    "similar",
]
