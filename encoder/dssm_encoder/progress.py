"""How long-running work tells its caller where it is."""


class Progress:
    """Says nothing. The CLI's subclass draws bars on stderr."""

    def advance(self, step: str, done: int, total: int | None) -> None:
        """`done` of `total` units of `step` are finished. The total may be unknown."""

    def note(self, message: str) -> None:
        """Something that the user should know, and that doesn't stop the work."""


SILENT = Progress()
