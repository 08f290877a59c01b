"""One size's timings as a Markdown table."""

from typing import Any

from benchmarks.speed.features import FEATURES
from benchmarks.timing import Timing, print_header, print_row


def _figure(value: float, sign: str = "") -> str:
    return f"{sign}{value:,.0f}" if value >= 10 else f"{sign}{value:.2g}"


def _seconds(timing: Timing | None) -> str:
    """Warm, then cold."""
    if timing is None or timing.failed:
        return "failed" if timing else ""
    if not timing.finished:
        return _figure(timing.warm, ">")
    return f"{_figure(timing.warm)} / {_figure(timing.cold)}"


def _ratio(peer: Timing, theirs: float, ours: float) -> str:
    """In bold where it is known to be under 2 though the work takes the peer over a second."""
    text = _figure(theirs / ours, "" if peer.finished else ">")
    return f"**{text}**" if peer.finished and peer.warm > 1 and theirs < 2 * ours else text


def print_table(shape: tuple[int, int], rows: dict[str, dict[str, Any]]) -> None:
    title = f"{shape[0]:,} rows by {shape[1]:,}"
    print_header([title, "Library, s", "Command, s", "GB", "Fastest peer", "Peer, s", "Ratio", "Cold", "Command, cold"])
    for feature, row in rows.items():
        name = row.get("peer", {}).get("name", "")
        library, command, peer = (
            Timing(**{key: value for key, value in row[part].items() if key != "name"}) if part in row else None
            for part in ("library", "command", "peer")
        )
        ratios = [""] * 3
        if peer and not peer.failed and library.finished:
            ratios[0] = _ratio(peer, peer.warm, library.warm)
            if not FEATURES[feature].peer_trains_first:
                ratios[1] = _ratio(peer, peer.cold, library.cold)
                ratios[2] = _ratio(peer, peer.cold, command.cold) if command and command.finished else ""
        memory = f"{max(own.gigabytes for own in (library, command) if own):.1f}" if library.finished else ""
        print_row(
            [feature, _seconds(library), _seconds(command), memory, name.replace("_", "-"), _seconds(peer), *ratios]
        )
