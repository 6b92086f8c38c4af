"""Why a request keeps BM25's order. tests/cases/skip_reasons.json lists the reasons, which Skip.java shares."""

_SEND_THE_TEXT = 'Have the application send the user\'s words too, as "ext": {"dssm": {"words": ...}}'
REMEDIES = {
    "no_words": f"the user's words are in no full-text clause that scores. {_SEND_THE_TEXT}",
    "ambiguous_words": f"the user's words can't be told from the other text that is sought. {_SEND_THE_TEXT}",
    "too_deep": f"the clauses nest too deeply. {_SEND_THE_TEXT}",
    "sort": "the sort doesn't include the score. Add _score to it",
    "hybrid": (
        "it combines several lists of hits in a way that can't be reranked. Write it as a hybrid query at the top, or "
        "as a query beside a knn, with no min_score"
    ),
}
"""What a team can do about a reason, if it lies in the way that their searches are written."""


class Skip(Exception):
    """Ends the planning of a search, which then passes through as it came."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def skip_if(condition: object, reason: str) -> None:
    """Raise `Skip` for this reason, if the condition holds."""
    if condition:
        raise Skip(reason)
