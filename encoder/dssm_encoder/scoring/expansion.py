"""Which documents a search may gain, and the score that they start from. Expansion.java is its twin."""

import math
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class Expansion(BaseModel):
    """Holds what training found out about adding documents. The defaults are for a model that found out nothing."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    min_cosine: Annotated[float, Field(gt=0, le=1)] = 0.5
    """A document that is at least this near to a query is its neighbour. Nonsense seldom comes so near to any."""
    familiar_cosine: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The same for a query whose words show that it is no nonsense."""
    score: Annotated[float, Field(gt=0)] = 1
    """What a query of one word gives an added document, in place of BM25's score."""

    def base_score(self, words: int) -> float:
        """Gives the score of a clicked document, for a query of so many words. A neighbour gets that times its cosine.

        BM25's best score grows with the query's length, at about this rate.
        """
        return self.score * math.sqrt(words)
