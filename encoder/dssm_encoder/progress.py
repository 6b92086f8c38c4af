"""How long-running work tells its caller where it is."""


class Progress:
    """Receives reports from long-running work. This base class ignores them: subclass it to show them."""

    def advance(self, step: str, done: int, total: int | None) -> None:
        """Report that `done` of `total` units of `step` are finished. The total may be unknown."""

    def note(self, message: str) -> None:
        """Report something that the user should know, and that doesn't stop the work."""


SILENT = Progress()
