"""Counts as a shared report may give them."""

from dataclasses import dataclass
from typing import Any

from cohorta.arrays import Bools
from cohorta.auditing.tables import Rows
from cohorta.table.schema import RARE_BELOW

FEW = f"fewer than {RARE_BELOW}"


def shown_count(count: int) -> int | str:
    return FEW if 0 < count < RARE_BELOW else int(count)


@dataclass(frozen=True)
class Tally:
    """`count` out of `total`. `hidden` stands in for the count, and for its share, where few patients make it up."""

    count: int
    total: int
    hidden: str | None

    @classmethod
    def of(cls, flags: Bools, rows: Rows | None = None) -> "Tally":
        """Without `rows`, each flag is a different patient's."""
        inside, outside = (own.sum() if rows is None else rows.holders(own) for own in (flags, ~flags))
        hidden = FEW if 0 < inside < RARE_BELOW else f"all but {FEW}" if inside and 0 < outside < RARE_BELOW else None
        return cls(int(flags.sum()), len(flags), hidden)

    @property
    def share(self) -> float:
        return self.count / max(self.total, 1)

    def shown(self) -> dict[str, Any]:
        hidden = FEW if self.count and self.total < RARE_BELOW else self.hidden
        return {"count": hidden or self.count, "of": shown_count(self.total), "share": hidden or self.share}

    def __str__(self) -> str:
        return spelled(self.shown())


def spelled(shown: dict[str, Any]) -> str:
    """'20 of 200 (10.0%)', or 'fewer than 5 of 200'."""
    count, total = (value if isinstance(value, str) else f"{value:,}" for value in (shown["count"], shown["of"]))
    share = shown["share"]
    return f"{count} of {total}" + ("" if isinstance(share, str) or share < 0.0005 else f" ({share:.1%})")
