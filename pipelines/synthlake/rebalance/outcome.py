"""What a resampling did."""

import warnings
from dataclasses import dataclass
from typing import Any

from synthlake.errors import SynthlakeWarning


@dataclass(frozen=True)
class Outcome:
    """The class counts before and after, and how many new rows are copies."""

    before: dict[Any, int]  # rows by class
    after: dict[Any, int]
    made: int
    copies: int  # new rows that equal a real one
    estimated: bool = False  # whether that is from a part of the new rows

    @property
    def about_copies(self) -> str:
        """The number of copies, as a sentence."""
        return (
            f"{'About ' * self.estimated}{self.copies:,} of the {self.made:,} new rows "
            "are copies of real ones."
        )

    def warn(self, method: str) -> None:
        """Warn of copies, unless the method is meant to copy, and of any class that is gone."""
        if self.copies and method != "random":
            warnings.warn(self.about_copies, SynthlakeWarning, stacklevel=3)
        for label in (label for label in self.before if not self.after.get(label)):
            warnings.warn(
                f"Cleaning removed every row of the class {label!r}.",
                SynthlakeWarning,
                stacklevel=3,
            )
