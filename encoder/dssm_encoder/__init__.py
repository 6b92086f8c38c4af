"""Text to vector: word hashing, the towers, their training, and the model bundle."""

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import DssmError
from dssm_encoder.formats.bundle import Bundle

__all__ = ["Bundle", "DssmError", "Encoder"]
