"""Splits text of any script into folded words, by a table that travels with the model.

Each Python and each JDK knows a different version of Unicode. So the rules are worked out once, when a model is
trained, and neither language consults its own tables afterwards: an upgrade can't change a model's features.
"""

import functools
import sys
import unicodedata
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

Ranges = tuple[tuple[int, int], ...]

# Marks that people often leave out when they type: accents, Hebrew and Arabic vowels, tatweel, variation selectors and
# skin tones. Other marks, such as Devanagari's and Thai's vowels, are part of the spelling, and stay.
_OPTIONAL_MARKS: Ranges = (
    (0x0300, 0x036F),
    (0x0591, 0x05BD),
    (0x05BF, 0x05C2),
    (0x0640, 0x0640),
    (0x064B, 0x065F),
    (0x0670, 0x0670),
    (0x1AB0, 0x1AFF),
    (0x1DC0, 0x1DFF),
    (0x20D0, 0x20FF),
    (0xFE00, 0xFE2F),
    (0x1F3FB, 0x1F3FF),
    (0xE0100, 0xE01EF),
)
_NOT_CHARACTERS = ("Cn", "Co", "Cs")
"""Unicode's categories of unassigned, private and surrogate code points."""
_IDEOGRAPHS: Ranges = ((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
# Spellings that Unicode's own decomposition leaves apart. An apostrophe vanishes; a zero-width space divides.
_RESPELLED = {"ı": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "'": "", "’": "", "ʼ": "", "\u200b": " "}


class Alphabet(BaseModel):
    """Splits text into words, by saying what becomes of each code point. One that is listed nowhere divides words.

    >>> current_alphabet().words("İSTANBUL'da Café №5, 東京 👍🏽")
    ['istanbulda', 'cafe', '№', '5', '東', '京', '👍']
    """

    model_config = ConfigDict(frozen=True)

    letters: Ranges
    """Inclusive ranges that stay as they are."""
    symbols: Ranges
    """Inclusive ranges in which each character is a word: ideographs and emoji."""
    folds: dict[int, str]
    """Replacements, in which a space divides words."""

    @functools.cached_property
    def _table(self) -> list[str | None]:
        table: list[str | None] = [" "] * (sys.maxunicode + 1)
        for ranges, form in ((self.letters, "{}"), (self.symbols, " {} ")):
            for first, last in ranges:
                for code in range(first, last + 1):
                    table[code] = form.format(chr(code))
        for code, replacement in self.folds.items():
            table[code] = replacement or None  # With "", translate would leave its fast path for ASCII.
        return table

    def words(self, text: str) -> list[str]:
        """Split text into its words, with case and optional marks folded away."""
        return text.translate(self._table).split()


@functools.cache
def current_alphabet() -> Alphabet:
    """Work out the alphabet for a new model, from this Python's version of Unicode."""
    letters: list[int] = []
    symbols: list[int] = []
    folds: dict[int, str] = {}
    for code in range(sys.maxunicode + 1):
        character = chr(code)
        if unicodedata.category(character) in _NOT_CHARACTERS:
            continue
        folded = _fold(character)
        if folded == " ":
            continue
        if folded == f" {character} ":
            symbols.append(code)
        elif folded == character:
            letters.append(code)
        else:
            folds[code] = folded
    return Alphabet(letters=_as_ranges(letters), symbols=_as_ranges(symbols), folds=folds)


def _fold(character: str) -> str:
    if unicodedata.category(character)[0] == "S":  # Decomposed, ™ would join the word before it.
        return _spell(character)
    caseless = unicodedata.normalize("NFKD", character).casefold()
    decomposed = unicodedata.normalize("NFKD", caseless)
    return "".join(map(_spell, decomposed))


def _spell(character: str) -> str:
    category = unicodedata.category(character)
    if character in _RESPELLED:
        return _RESPELLED[character]
    if category == "Cf" or _within(character, _OPTIONAL_MARKS):
        return ""
    if category == "So" or _within(character, _IDEOGRAPHS):
        return f" {character} "
    if category == "Nd":
        return str(unicodedata.decimal(character))
    return character if category[0] in "LMN" else " "


def _within(character: str, ranges: Ranges) -> bool:
    code = ord(character)
    return any(first <= code <= last for first, last in ranges)


def _as_ranges(codes: Iterable[int]) -> Ranges:
    ranges: list[tuple[int, int]] = []
    for code in codes:
        if ranges and ranges[-1][1] == code - 1:
            first, _ = ranges.pop()
            ranges.append((first, code))
        else:
            ranges.append((code, code))
    return tuple(ranges)
