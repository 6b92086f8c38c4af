"""What `train` is asked for, with an index or with pairs, checked before any slow work."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dssm_encoder.encoder import Device
from dssm_encoder.formats.bundle import Bundle, check_destination
from dssm_encoder.formats.checkpoint import Checkpoint
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import Architecture
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.text.word_hashing import Input
from dssm_encoder.training.recipes import RECIPES, Loss, Recipe
from dssm_reranker.errors import DssmError

if TYPE_CHECKING:
    from dssm_encoder.training.loop import Loop
    from dssm_encoder.training.teacher import Teacher
    from dssm_encoder.training.towers import TwoTowers


@dataclass(frozen=True)
class TrainingConfig:
    """What is None comes from the model to `start_from`, or else is the default."""

    architecture: Architecture | None = None
    input: Input | None = None
    loss: Loss = "softmax"
    teacher: str | None = None
    sample: int = 20_000
    """How many documents are distilled."""
    start_from: Path | None = None
    freeze_documents: bool = False
    epochs: int | None = None
    seed: int = 0
    device: Device | None = None
    checkpoint: Path | None = None

    @cached_property
    def parent(self) -> Bundle | None:
        return Bundle.open(self.start_from) if self.start_from else None

    @cached_property
    def known(self) -> Known:
        return (self.parent and self.parent.read_known()) or Known()

    @property
    def inherited_weight(self) -> float | None:
        """A teacher remakes the towers, and then the parent's weight says nothing."""
        return self.parent.manifest.weight if self.parent and not self.teacher else None

    @property
    def unchecked_weight(self) -> float:
        """For when there is no dev at all."""
        return 1.0 if self.inherited_weight is None else self.inherited_weight

    @property
    def documents_of(self) -> Bundle | None:
        """The model whose stored vectors the new one can use."""
        return self.parent if self.freeze_documents else None

    @property
    def recipe(self) -> Recipe:
        architecture = self.parent.manifest.architecture if self.parent else self.architecture or "bag"
        recipe = RECIPES[architecture].with_input(self.input or "trigrams")
        return replace(recipe, epochs=self.epochs or recipe.epochs)

    @property
    def taught_by(self) -> str | None:
        return self.teacher or (self.parent.manifest.teacher if self.parent else None)

    def for_labels(self, progress: Progress) -> "TrainingConfig":
        """Distilling the parent's own teacher again would only wash out what earlier labels taught."""
        if self.teacher and self.parent and self.teacher == self.parent.manifest.teacher:
            progress.note(f"{self.start_from} has learnt from {self.teacher} already, so the teacher is not run again.")
            return replace(self, teacher=None)
        return self

    def check(self, out: Path, fields: Sequence[str]) -> Sequence[str]:
        """Returns the fields to embed: the parent's, if there is one."""
        require_torch()
        if self.teacher and not importlib.util.find_spec("sentence_transformers"):
            raise DssmError("A teacher needs sentence-transformers. Install dssm-rerank with its extra [teacher].")
        check_destination(out)
        if self.checkpoint and self.checkpoint.resolve().is_relative_to(out.resolve()):
            raise DssmError(f"{out} will hold the model alone. Give --checkpoint a folder outside it.")
        if not self.parent:
            if self.freeze_documents:
                raise DssmError(
                    "--freeze-documents keeps the document tower of an earlier model. Give --from that model."
                )
            return fields
        manifest = self.parent.manifest
        for option, asked, theirs in (
            ("--arch", self.architecture, manifest.architecture),
            ("--input", self.input, manifest.featuriser.input),
            ("--fields", ",".join(fields), ",".join(manifest.fields)),
        ):
            if asked and asked != theirs:
                raise DssmError(f"{self.start_from} has {option} {theirs}, not {asked}. Leave out {option}, or --from.")
        return manifest.fields

    @contextlib.contextmanager
    def running(self, progress: Progress, *inputs: object) -> Iterator["Loop"]:
        """The checkpoint of this config with these `inputs` is cleared once all has gone well."""
        from dssm_encoder.training.distributed import joined
        from dssm_encoder.training.loop import Loop

        if self.checkpoint:
            self.checkpoint.mkdir(parents=True, exist_ok=True)
        with joined(self.device) as context:
            same = replace(self, start_from=None, device=None, checkpoint=None), self.parent and self.parent.manifest.id
            checkpoint = Checkpoint(self.checkpoint).within("run", same, context.size, *inputs)
            yield Loop(self.seed, context, checkpoint, progress if context.leads else SILENT)
            if context.leads:
                checkpoint.clear()

    def load_teacher(self, loop: "Loop") -> "Teacher | None":
        from dssm_encoder.training.teacher import Teacher

        return Teacher(self.teacher, loop.context, Checkpoint(self.checkpoint), loop.progress) if self.teacher else None

    def first_towers(self, documents: Sequence[Sequence[str]], loop: "Loop") -> "TwoTowers":
        from dssm_encoder.training.stored_weights import load_towers
        from dssm_encoder.training.trainer import untrained

        towers = load_towers(self.parent) if self.parent else untrained(self.recipe, documents, self.seed)
        if self.freeze_documents:
            towers.freeze_documents()
        return towers.to(loop.context.device)


def require_torch() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "onnx"))):
        raise DssmError("Training needs PyTorch and ONNX. Install dssm-rerank with its extra [train].")
