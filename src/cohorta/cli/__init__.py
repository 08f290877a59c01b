"""The `cohorta` command. It parses, calls the library and prints; a command imports what it needs when it runs."""

import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

import cyclopts
import platformdirs

from cohorta import __version__
from cohorta.cli import console
from cohorta.cli.audit import audit
from cohorta.cli.compare import compare
from cohorta.cli.curves import curves
from cohorta.cli.demo import demo
from cohorta.cli.explain import explain
from cohorta.cli.federate import federate
from cohorta.cli.fit import fit
from cohorta.cli.predict import predict
from cohorta.cli.subgroups import subgroups
from cohorta.cli.synthesize import synthesize
from cohorta.cli.validate import validate
from cohorta.errors import CohortaError, CohortaWarning, FitError, ModelFileError, OutputError

_BAD_INPUT = 2
_EXIT_CODES: dict[type, int] = {ModelFileError: 3, OutputError: 4, FitError: 5}
_INTERRUPTED = 130

app = cyclopts.App(
    name="cohorta",
    help="Survival prediction and synthetic cohorts from one ordinary patient table. Start with `cohorta demo`.",
    version=__version__,
    default_parameter=cyclopts.Parameter(negative=(), show_default=False),
    result_action="return_value",
)
for place, command in enumerate((fit, predict, explain, validate, subgroups, curves, compare, synthesize, audit)):
    app.command(command, sort_key=place)
app.command(federate)
app.command(demo, sort_key=99)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    _keep_compiled_code()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", CohortaWarning)
            warnings.showwarning = console.note_printer()
            status = app(arguments, exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except (CohortaError, cyclopts.CycloptsError) as error:
        console.error(str(error))
        return _EXIT_CODES.get(type(error), _BAD_INPUT)
    except MemoryError:
        console.error("There is not enough memory for this job. Use fewer rows, columns or times.")
        return _EXIT_CODES[FitError]
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        console.error("Interrupted.")
        return _INTERRUPTED
    return status or 0


def _keep_compiled_code() -> None:
    """Let later runs reuse what JAX compiles. JAX trusts that folder as code, so it is private to the user."""
    folder = platformdirs.user_cache_path("cohorta") / "compiled"
    with suppress(OSError):  # With no place for a cache, each run compiles afresh.
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
