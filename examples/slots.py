"""Tags each word of a request with its slot, by recurrent networks (Mesnil et al., 2013) and by a CRF."""

import random
import sys
import tempfile
from collections.abc import Sequence

import pycrfsuite
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from common import command_line, print_scores, read_split

Sentences = Sequence[list[str]]
EMBEDDING = 64
HIDDEN = 128
BATCH = 32
EPOCHS = 6
UNKNOWN = 1
"""The number of an unknown word. Training swaps one word in ten for it, and 0 pads a sentence."""


class Tagger(nn.Module):
    """Reads a window of words at each step, with its last hidden state (Elman) or its last output (Jordan)."""

    def __init__(self, words: int, tags: int, window: int, *, jordan: bool = False, both_ways: bool = False) -> None:
        super().__init__()
        self.jordan = jordan
        self.embedding = nn.Embedding(words, EMBEDDING, padding_idx=0)
        self.embedding.weight.data /= 10
        self.window = nn.Conv1d(EMBEDDING, HIDDEN * (1 + both_ways), window, padding="same")
        self.feedback = nn.ModuleList(nn.Linear(tags if jordan else HIDDEN, HIDDEN) for _ in range(1 + both_ways))
        self.output = nn.Linear(HIDDEN * (1 + both_ways), tags)
        self.dropout = nn.Dropout(0.3)

    def forward(self, words: Tensor) -> Tensor:
        """Takes [sentences, words]. Returns logits, [sentences, words, tags]."""
        windows = self.window(self.dropout(self.embedding(words)).mT).mT
        is_word = words[:, :, None] > 0
        states = self.recur(windows[:, :, :HIDDEN], is_word, self.feedback[0])
        if len(self.feedback) == 2:
            backward = self.recur(windows[:, :, HIDDEN:].flip(1), is_word.flip(1), self.feedback[1])
            states = torch.cat([states, backward.flip(1)], dim=2)
        logits: Tensor = self.output(self.dropout(states))
        return logits

    def recur(self, windows: Tensor, is_word: Tensor, feedback: nn.Module) -> Tensor:
        states = [torch.zeros(len(windows), HIDDEN)]
        for window, is_there in zip(windows.unbind(1), is_word.unbind(1), strict=True):
            fed_back = self.output(states[-1]).softmax(dim=1) if self.jordan else states[-1]
            states.append(torch.relu(window + feedback(fed_back)) * is_there)
        return torch.stack(states[1:], dim=1)


def tag_by_network(texts: Sentences, slots: Sentences, unseen: Sentences, window: int, **kind: bool) -> Sentences:
    torch.manual_seed(0)
    numbers = {word: at for at, word in enumerate(sorted({word for text in texts for word in text}), UNKNOWN + 1)}
    tags = sorted({tag for sentence in slots for tag in sentence})
    inputs = [torch.tensor([numbers.get(word, UNKNOWN) for word in text]) for text in [*texts, *unseen]]
    targets = [torch.tensor([tags.index(tag) for tag in sentence]) for sentence in slots]
    # Sentences of one length share a batch, so that little of it is padding.
    lengths = torch.tensor([len(text) for text in texts])
    batches = torch.split(torch.argsort(lengths + torch.rand(len(texts))), BATCH)
    tagger = Tagger(len(numbers) + UNKNOWN + 1, len(tags), window, **kind)
    optimiser = torch.optim.Adam(tagger.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for number in torch.randperm(len(batches)):
            words = pad_sequence([inputs[at] for at in batches[number]], batch_first=True)
            logits = tagger(words.masked_fill((torch.rand(words.shape) < 0.1) & (words > 0), UNKNOWN))
            loss = nn.functional.cross_entropy(logits[words > 0], torch.cat([targets[at] for at in batches[number]]))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    best = tagger.eval()(pad_sequence(inputs[len(texts) :], batch_first=True)).argmax(dim=2)
    return [[tags[at] for at in row[: len(text)]] for row, text in zip(best, unseen, strict=True)]


def tag_by_crf(texts: Sentences, slots: Sentences, unseen: Sentences) -> Sentences:
    """Its features are the words in a window of five, and the pairs that the middle word makes with its neighbours."""

    def features(text: list[str]) -> list[list[str]]:
        padded = ["", "", *text, "", ""]
        spans = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (1, 3), (2, 4)]
        return [[f"{start} {padded[at + start : at + end]}" for start, end in spans] for at in range(len(text))]

    trainer = pycrfsuite.Trainer("l2sgd", {"c2": 0.1, "max_iterations": 20}, verbose=False)
    for text, tags in zip(texts, slots, strict=True):
        trainer.append(features(text), tags)
    tagger = pycrfsuite.Tagger()
    with tempfile.NamedTemporaryFile() as model:
        trainer.train(model.name)
        tagger.open(model.name)
        return [tagger.tag(features(text)) for text in unseen]


def spans(tags: list[str]) -> list[tuple[str, int, int]]:
    """Each slot's name, start and end. As in CoNLL's scorer, a stray I- tag starts a slot."""
    found: list[tuple[str, int, int]] = []
    for at, tag in enumerate(tags):
        name = tag[2:]
        if tag.startswith("I-") and at and tags[at - 1][2:] == name:
            found[-1] = (name, found[-1][1], at + 1)
        elif tag != "O":
            found.append((name, at, at + 1))
    return found


def span_f1(right: Sentences, guessed: Sentences) -> float:
    wanted = {(number, span) for number, tags in enumerate(right) for span in spans(tags)}
    found = {(number, span) for number, tags in enumerate(guessed) for span in spans(tags)}
    return 2 * len(wanted & found) / max(len(wanted) + len(found), 1)


def main() -> None:
    options = command_line(__doc__).parse_args()
    torch.set_num_threads(1)  # A step is too little work to share.
    train = read_split(options.folder, "train", ["text", "slots"])
    scored = read_split(options.folder, options.split, ["text", "slots"])
    for row in train + scored:
        if not 0 < len(row["text"].split()) == len(row["slots"].split()):
            sys.exit(f"Each word needs one tag, but {row['text']!r} has {row['slots']!r}.")
    texts = [row["text"].lower().split() for row in train]
    slots = [row["slots"].split() for row in train]
    unseen = [row["text"].lower().split() for row in scored]
    guesses = {
        "CRF": tag_by_crf(texts, slots, unseen),
        "Elman, no window": tag_by_network(texts, slots, unseen, 1),
        "Jordan, no window": tag_by_network(texts, slots, unseen, 1, jordan=True),
        "Elman": tag_by_network(texts, slots, unseen, 5),
        "Jordan": tag_by_network(texts, slots, unseen, 5, jordan=True),
        "bidirectional Elman": tag_by_network(texts, slots, unseen, 5, both_ways=True),
    }
    right = [row["slots"].split() for row in scored]
    print_scores(f"Span F1 on {len(scored):,} requests", {name: span_f1(right, tags) for name, tags in guesses.items()})
    for number in random.Random(0).choices(range(len(unseen)), k=5):
        text = unseen[number]
        print(*text)
        for name, start, end in spans(guesses["bidirectional Elman"][number]):
            print(f"  {name}:", *text[start:end])


if __name__ == "__main__":
    main()
