"""Runs a sentence-transformers model: the slow part of training, so a checkpoint keeps its vectors."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dssm_encoder.arrays import Floats
from dssm_encoder.errors import InvalidInput
from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.formats.manifest import Side
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.word_hashing import MAX_CHARACTERS
from dssm_encoder.training.distributed import SINGLE_PROCESS, DistributedContext

_VOCABULARY = 32_000
"""A larger one lists its commonest words first."""
_CHUNK = {"query": 4096, "document": 256}
_BATCH = {"query": 128, "document": 16}


class Teacher:
    """Embeds texts with the large model that the towers are to imitate.

    `name` is a model on the Hugging Face Hub, or a folder. Code that comes with a model is never run.
    Raises `InvalidInput` if it can't be loaded.
    """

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
        self._context = context
        self._progress = progress
        progress.advance("Loading the teacher", 0, None)
        try:
            self._model: Any = SentenceTransformer(name, device=str(context.device))
        except Exception as error:  # The hub, the tokeniser and the model each raise kinds of their own.
            first_line = str(error).strip().partition("\n")[0]
            raise InvalidInput(
                f"Can't load the teacher {name!r}: {first_line.rstrip('.')}. "
                "Give `teacher` the name of a sentence-transformers model on the Hugging Face Hub, or its folder."
            ) from error
        progress.advance("Loading the teacher", 1, 1)
        self._prompts = _missing_prompts(name, self._model)
        # A folder's name says nothing of what is in it now.
        fingerprint = [parameter.flatten()[:8].tolist() for parameter in self._model.parameters()]
        self._checkpoint = checkpoint.within("teacher", name, fingerprint, self._prompts)
        self._model.to(torch.bfloat16 if is_fast_in_bfloat16(context.device) else torch.float32)

    def vocabulary(self) -> list[str]:
        """List the teacher's whole words, through which the towers learn some that the corpus lacks."""
        tokeniser = self._model.tokenizer
        if not hasattr(tokeniser, "decode"):
            return []
        tokens = sorted(tokeniser.get_vocab().values())[:_VOCABULARY]
        pieces = {tokeniser.decode([token]).strip() for token in tokens}
        return sorted(piece for piece in pieces if re.fullmatch(r"\w[^#]*", piece))

    def encode_queries(self, queries: Sequence[str], step: str) -> Floats:
        """Embed queries, and report progress as `step`. Returns unit vectors, [queries, the teacher's dimensions]."""
        return self._encode_in_chunks("query", queries, step)

    def encode_documents(self, documents: Sequence[Sequence[str]], step: str) -> Floats:
        """Embed documents, from the text of each field, as `encode_queries` does queries."""
        texts = [". ".join(filter(None, document)) for document in documents]
        return self._encode_in_chunks("document", texts, step)

    def _encode_in_chunks(self, side: Side, texts: Sequence[str], step: str) -> Floats:
        """The processes take turns at the chunks, and each ends with all the vectors."""
        chunks = _chunks(texts, _CHUNK[side])
        own_chunks = chunks[self._context.rank :: self._context.world_size]
        vectors: dict[int, Any] = {}
        for done, positions in enumerate(own_chunks, 1):
            chunk = [_readable(texts[position]) for position in positions]
            vectors.update(zip(positions, self._encode(side, chunk), strict=True))
            self._progress.advance(step, done * len(texts) // len(own_chunks), len(texts))
        for others in self._context.gather(vectors):
            vectors |= others
        return np.array([vectors[position] for position in range(len(texts))], np.float32)

    def _encode(self, side: Side, texts: list[str]) -> Any:
        checkpoint = self._checkpoint.within(side, texts)
        content = checkpoint.read("float16")
        if content is None:
            encode = self._model.encode_query if side == "query" else self._model.encode_document
            vectors = encode(
                texts,
                prompt=self._prompts.get(side),
                batch_size=_BATCH[side],
                convert_to_tensor=True,
                show_progress_bar=False,
            )
            unit_vectors = torch.nn.functional.normalize(vectors.float())
            content = unit_vectors.half().cpu().numpy().tobytes()
            checkpoint.write("float16", lambda: content)
        return np.frombuffer(content, np.float16).reshape(len(texts), -1)


def _missing_prompts(name: str, model: Any) -> dict[Side, str]:
    """The E5 models were trained with a prefix on every text, and only their model cards say so."""
    is_e5 = "e5" in re.split(r"[-_.]+", Path(name).name.lower())
    if is_e5 and "instruct" not in name.lower() and not any(model.prompts.values()):
        return {"query": "query: ", "document": "passage: "}
    return {}


def _chunks(texts: Sequence[str], size: int) -> list[list[int]]:
    """The positions of the texts in each chunk."""
    # Like lengths need little padding.
    by_length = sorted(range(len(texts)), key=lambda position: len(texts[position]))
    chunks = [by_length[start : start + size] for start in range(0, len(by_length), size)]
    shuffled = np.random.default_rng(0).permutation(len(chunks))  # So that progress has an even pace.
    return [chunks[number] for number in shuffled]


def _readable(text: str) -> str:
    """A tokeniser refuses half of a surrogate pair."""
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


def is_fast_in_bfloat16(device: torch.device) -> bool:
    """Tell whether a device computes bfloat16 in hardware."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))
