"""The `cohorta federate` commands that run a prepared study, by network or by files."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from cohorta.cli.console import say, say_table
from cohorta.cli.options import ANY_FILE, Names, ReadingOptions
from cohorta.errors import InputError, counted, quoted, warn
from cohorta.files import check_outputs

if TYPE_CHECKING:
    import pandas as pd

    from cohorta.federated.benefit import Benefit
    from cohorta.federated.folders import SiteFolder
    from cohorta.federated.messages import State
    from cohorta.federated.site import Site


def coordinate(folder: Path, /, *, listen: str | None = None, timeout: float = 1800) -> None:
    """Run the coordinator of a study over the network. After a stop, it resumes from its last round.

    Args:
        folder: The study's coordinator folder.
        listen: HOST:PORT to listen on, if that is not the address that sites call.
        timeout: The seconds that a site has to answer a round; 1800 by default.
    """
    from cohorta.federated.network import running

    if not timeout > 0:
        raise InputError("`timeout=` is a number of seconds above 0.")
    _write_result(running.coordinate(folder, listen, timeout, say).table(), folder)
    say("The study is finished.")


def join(
    folder: Path,
    table: Path,
    /,
    *,
    receive_only: bool = False,
    patience: float = 3600,
    keep: Names = (),
    reading: ReadingOptions = ANY_FILE,
) -> None:
    """Take part in a study over the network, and save this site's model.

    Args:
        folder: This site's folder of the study.
        table: This site's patient table. It stays here.
        receive_only: Go on even if site.toml allows nothing that the study needs.
        patience: The seconds to keep trying a coordinator that is away; 3600 by default.
        keep: Learn from these columns although they seem to give the outcome away.
    """
    from cohorta.federated.network import running

    site = _open(folder, table, keep, reading, must_send=not receive_only)
    if not (state := site.coordinator().state).finished:
        say(f"Joining as {site.settings.name}. Everything that leaves is kept in {folder / 'sent'}.")
        state = running.join(site, patience)
    _finish(site, state)


def export(
    folder: Path, table: Path, /, *, receive_only: bool = False, keep: Names = (), reading: ReadingOptions = ANY_FILE
) -> None:
    """Write this site's bundle for a study by files. Nothing is sent: you inspect it, and pass it on.

    Args:
        folder: This site's folder of the study.
        table: This site's patient table. It stays here.
        receive_only: Go on even if site.toml allows nothing that the study needs.
        keep: Learn from these columns although they seem to give the outcome away.
    """
    path = _open(folder, table, keep, reading, must_send=not receive_only).export()
    show(path)
    say(f"Wrote {path}. Once it is approved, give it to every other site.")
    say(f"With theirs, run: cohorta federate import {folder} {table} BUNDLES")


def show(bundle: Path, /, *, rows: Path | None = None) -> None:
    """Say what a bundle holds. It is plain JSON, so any editor shows it whole.

    Args:
        bundle: A bundle that `export` wrote.
        rows: Write its synthetic rows to this file.
    """
    check_outputs([rows], [bundle])
    from cohorta.federated import folders, messages, reading_bundles
    from cohorta.table.write import write_table

    content = messages.decode(folders.read_bundle(bundle), messages.Bundle, str(bundle))
    say(f"From site {content.site}, for round {content.round} of study {content.study}.")
    for heading, lines in reading_bundles.contents(content.content):
        say(heading)
        if lines:
            say_table(lines[0], lines[1:])
    if rows is not None:
        write_table(reading_bundles.synthetic_table(content.content), rows)
        say(f"Wrote its rows to {rows}.")


def import_(
    folder: Path,
    table: Path,
    /,
    *bundles: Path,
    without: Names = (),
    keep: Names = (),
    reading: ReadingOptions = ANY_FILE,
) -> None:
    """Take in the other sites' bundles for a round. After the last round, save this site's model.

    Args:
        folder: This site's folder of the study.
        table: This site's patient table.
        bundles: One bundle from each other site.
        without: Sites that sent none. Every site must name the same ones.
        keep: Learn from these columns although they seem to give the outcome away.
    """
    from cohorta.cli.inputs import listed

    site = _open(folder, table, keep, reading, must_send=False)
    state = site.take(list(bundles), listed(without))
    if state.finished:
        _finish(site, state)
    else:
        for note in state.notes:
            warn(note)
        say(f"Round {state.round - 1} is done. Next, run: cohorta federate export {folder} {table}")


COMMANDS: tuple[Callable[..., None], ...] = (coordinate, join, export, show, import_)


def read_site_table(
    file: Path, reading: ReadingOptions, used: Callable[[str], bool], codes: list[str | None]
) -> "pd.DataFrame":
    """A column that is not `used` is not read, so it cannot be refused. In `codes`, a 9 or 99 is a code."""
    from cohorta.cli import inputs
    from cohorta.table.frames import loose_name

    cells = inputs.open_file(file, reading)
    for name in cells.text:
        if loose_name(name) in map(loose_name, filter(None, codes)):
            cells = cells.choosing(name, not_na=True)
    return inputs.typed_with_identifiers(cells, list(filter(used, cells.text)), reading).reindex(
        columns=cells.text.columns
    )


def refuse_leaks(site: "Site", kept: Iterable[str]) -> None:
    from cohorta.cli import inputs
    from cohorta.federated.strategies.isolated import own_cohort
    from cohorta.table.frames import loose_name

    if site.study.model in ("SAVAE", "CoxPH"):
        cohort, keys = own_cohort(site), set(map(loose_name, kept))
        inputs.refuse_leaks(cohort, [name for name in cohort.table if loose_name(name) in keys])


def _open(path: Path, table: Path, keep: Names, reading: ReadingOptions, must_send: bool) -> "SiteFolder":
    from cohorta.cli.inputs import listed
    from cohorta.federated.folders import SiteFolder
    from cohorta.table.frames import loose_name

    folder = SiteFolder(path)
    check_outputs([path / "model.cohorta", path / "result.csv", path / "benefit.csv"], [table])
    study, own = folder.study, folder.settings
    names = {loose_name(mine): theirs for mine, theirs in own.rename.items()}

    def used(name: str) -> bool:
        return loose_name(name) not in map(loose_name, own.exclude) and study.uses(names.get(loose_name(name), name))

    site = folder.open(read_site_table(table, reading, used, [study.event]))
    try:
        refuse_leaks(site, listed(keep))
    except InputError as error:
        raise InputError(f"{error} At a site, `exclude` is a setting in site.toml.") from None
    if must_send and (barred := folder.participant.barred):
        raise InputError(
            f"This study needs {quoted(barred)} to leave the site, which {path / 'site.toml'} does not allow. Add "
            "that to `allow` there, or say `receive_only=True`."
        )
    if site.unused:
        warn(f"Never learned from or sent: {quoted(site.unused)} (identifiers, free text or empty).")
    if site.unmatched:
        warn(
            f"The study names {quoted(site.unmatched)}, which this table lacks. If it has another name here, rename it."
        )
    return folder


def _finish(folder: "SiteFolder", state: "State") -> None:
    from dataclasses import asdict

    import pandas as pd

    from cohorta.table.write import write_table

    for note in state.notes:
        warn(note)
    participant = folder.participant
    _write_result(participant.table(state), folder.path)
    if (model := participant.model(state)) is not None:
        model.save(path := folder.path / "model.cohorta")
        say(f"Saved this site's {type(model).__name__} to {path}.")
    if (benefit := participant.benefit(state)) is not None:
        _report_benefit(benefit, folder.study.model)
        write_table(pd.DataFrame([asdict(benefit)]), folder.path / "benefit.csv")


def _write_result(table: "pd.DataFrame | None", folder: Path) -> None:
    from cohorta.table.write import write_table

    if table is not None:
        table = table.reset_index(drop=table.index.names == [None])
        shown = table.drop(columns=["at_risk", "hazard", "z"], errors="ignore")
        rows = ([cell if isinstance(cell, str) else f"{cell:.4g}" for cell in row] for row in shown.to_numpy(object))
        say_table(list(shown), rows, numbers_from=int((shown.dtypes.map(lambda own: own.kind) == "O").sum()))
        write_table(table, folder / "result.csv")
        say(f"Wrote {folder / 'result.csv'}.")


def _report_benefit(benefit: "Benefit", model: str) -> None:
    say(f"Did joining help this site? {benefit.verdict[0].upper()}{benefit.verdict[1:].rstrip('.')}.")
    if benefit.rows:
        measure = "energy score" if model == "VAEBGM" else "integrated Brier score"
        say(
            f"On {counted(benefit.rows, 'held-out row')} of its own, the {measure} (lower is better) is "
            f"{benefit.alone:.4f} alone and {benefit.joined:.4f} joined; 95% interval of the gain: "
            f"{benefit.gain_lower:.4f} to {benefit.gain_upper:.4f}."
        )
    if benefit.c_alone == benefit.c_alone:
        say(f"C is {benefit.c_alone:.3f} alone and {benefit.c_joined:.3f} joined.")
