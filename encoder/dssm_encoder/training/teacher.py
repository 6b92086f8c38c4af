"""Runs a sentence-transformers model: the slow part of training, so a checkpoint keeps its vectors."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dssm_encoder.errors import DssmError
from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.formats.manifest import Side
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.scoring.rule import Floats
from dssm_encoder.text.word_hashing import MAX_CHARACTERS
from dssm_encoder.training.distributed import SINGLE_PROCESS, DistributedContext

_VOCABULARY = 32_000
"""A larger one lists its commonest words first."""
_CHUNK = {"query": 4096, "document": 256}
_BATCH = {"query": 128, "document": 16}


class Teacher:
    """`name` is a model on the Hugging Face Hub, or a folder. Code that comes with a model is never run."""

    def __init__(
        self,
        name: str,
        context: DistributedContext = SINGLE_PROCESS,
        checkpoint: Checkpoint = Checkpoint(),
        progress: Progress = SILENT,
    ) -> None:
        import transformers
        from sentence_transformers import SentenceTransformer

        transformers.logging.disable_progress_bar()
        self._world, self._progress = context, progress
        progress.advance("Loading the teacher", 0, None)
        try:
            self._model: Any = SentenceTransformer(name, device=str(context.device))
        except Exception as error:  # The hub, the tokeniser and the model each raise kinds of their own.
            raise DssmError(
                f"Can't load the teacher {name!r}: {str(error).strip().partition(chr(10))[0].rstrip('.')}. "
                "Give --teacher the name of a sentence-transformers model on the Hugging Face Hub, or its folder."
            ) from error
        progress.advance("Loading the teacher", 1, 1)
        # A folder's name says nothing of what is in it now.
        self._checkpoint = checkpoint.within(
            "teacher", name, [p.flatten()[:8].tolist() for p in self._model.parameters()]
        )
        self._model.to(torch.bfloat16 if is_fast_in_bfloat16(context.device) else torch.float32)

    def vocabulary(self) -> list[str]:
        """Its whole words, through which the towers learn some that the corpus lacks."""
        tokeniser = self._model.tokenizer
        tokens = sorted(tokeniser.get_vocab().values())[:_VOCABULARY] if hasattr(tokeniser, "decode") else []
        return sorted({word for token in tokens if re.fullmatch(r"\w[^#]*", word := tokeniser.decode([token]).strip())})

    def encode_queries(self, queries: Sequence[str], step: str) -> Floats:
        """Unit vectors, [queries, its dimensions]."""
        return self._in_chunks("query", queries, step)

    def encode_documents(self, documents: Sequence[Sequence[str]], step: str) -> Floats:
        """From the text of each field."""
        return self._in_chunks("document", [". ".join(filter(None, document)) for document in documents], step)

    def _in_chunks(self, side: Side, texts: Sequence[str], step: str) -> Floats:
        """The processes take turns."""
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))  # Like lengths need little padding.
        chunks = [order[start : start + _CHUNK[side]] for start in range(0, len(order), _CHUNK[side])]
        chunks = [chunks[at] for at in np.random.default_rng(0).permutation(len(chunks))]  # For an even pace.
        mine, vectors = chunks[self._world.rank :: self._world.size], dict[int, Any]()
        for done, chunk in enumerate(mine, 1):
            vectors |= dict(zip(chunk, self._encode(side, [_readable(texts[at]) for at in chunk]), strict=True))
            self._progress.advance(step, done * len(texts) // len(mine), len(texts))
        for others in self._world.gather(vectors):
            vectors |= others
        return np.array([vectors[at] for at in range(len(texts))], np.float32)

    def _encode(self, side: Side, texts: list[str]) -> Any:
        kept = self._checkpoint.within(side, texts)
        if (content := kept.read("float16")) is None:
            encode = self._model.encode_query if side == "query" else self._model.encode_document
            vectors = encode(texts, batch_size=_BATCH[side], convert_to_tensor=True, show_progress_bar=False)
            content = torch.nn.functional.normalize(vectors.float()).half().cpu().numpy().tobytes()
            kept.write("float16", lambda: content)
        return np.frombuffer(content, np.float16).reshape(len(texts), -1)


def _readable(text: str) -> str:
    """A tokeniser refuses half of a surrogate pair."""
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


def is_fast_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))
