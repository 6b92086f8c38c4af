"""The cross-encoder whose relevance and cost stand beside the towers'."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from sentence_transformers import CrossEncoder

from dssm_encoder.training.teacher import is_fast_in_bfloat16


def load_cross_encoder() -> Callable[[str, Sequence[str]], NDArray[Any]]:
    """It scores texts for a query, in the type that this CPU runs fastest."""
    dtype = "bfloat16" if is_fast_in_bfloat16(torch.device("cpu")) else "float32"
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = CrossEncoder(name, device="cpu", max_length=256, model_kwargs={"dtype": dtype})
    return lambda query, texts: model.predict([(query, text) for text in texts], batch_size=16)
