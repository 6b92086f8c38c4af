"""Fits the towers to queries with known good and bad documents."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from dssm_encoder.alphabet import current_alphabet
from dssm_encoder.example import Example
from dssm_encoder.manifest import Architecture
from dssm_encoder.progress import SILENT, Progress
from dssm_encoder.scoring import Floats
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.loss import Contest
from dssm_encoder.training.towers import RECIPES, TwoTowers
from dssm_encoder.word_hashing import WordHashing

BATCH = 128
MIN_STEPS = 40
"""An epoch over few queries passes over them several times, or it would be too short to learn anything."""
PATIENCE = 2
"""Training stops after this many epochs with no gain on dev."""


class Trainer:
    """Runs on CUDA where there is one. `documents` holds the text of each field of each document."""

    def __init__(self, architecture: Architecture, documents: Sequence[Sequence[str]], *, seed: int = 0) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._random = np.random.default_rng(seed)
        self._hashing = WordHashing(RECIPES[architecture].featuriser, current_alphabet())
        self._documents = Bags.of(documents, len(documents[0]), self._hashing)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.towers = TwoTowers(architecture, self._hashing.alphabet, self._documents).to(self.device)

    def encode(self, queries: Sequence[str]) -> tuple[Floats, Floats]:
        """The vectors of `queries`, and of every document."""
        return self.towers.query.encode(self._bags(queries)), self.towers.document.encode(self._documents)

    def fit(
        self, examples: Sequence[Example], dev_score: Callable[[], float], *, epochs: int, progress: Progress = SILENT
    ) -> int:
        """Train until `dev_score` stops rising. Leaves the towers at their best epoch, and returns its number."""
        queries = self._bags([example.query for example in examples])
        batches = math.ceil(len(examples) / BATCH)
        passes = math.ceil(MIN_STEPS / batches)
        steps = batches * passes
        optimiser = self.towers.optimiser()
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=epochs * steps)
        best_score, best_epoch, best_state = -math.inf, 0, self.towers.state_dict()
        for epoch in range(1, epochs + 1):
            order = [b for _ in range(passes) for b in np.array_split(self._random.permutation(len(examples)), batches)]
            for step, batch in enumerate(order, 1):
                contest = Contest.draw([examples[position] for position in batch], self._random)
                documents = self.towers.document(self._documents.take(contest.documents))
                optimiser.zero_grad()
                torch.autograd.backward(contest.softmax_loss(self.towers.query(queries.take(batch)) @ documents.T))
                optimiser.step()
                schedule.step()
                progress.advance("Training", (epoch - 1) * steps + step, epochs * steps)
            if (score := dev_score()) > best_score:
                best_score, best_epoch, best_state = score, epoch, copy.deepcopy(self.towers.state_dict())
            elif epoch - best_epoch >= PATIENCE:
                progress.advance("Training", epoch * steps, epoch * steps)
                break
        self.towers.load_state_dict(best_state)
        return best_epoch

    def _bags(self, queries: Sequence[str]) -> Bags:
        return Bags.of(([query] for query in queries), 1, self._hashing)
