"""Running many fits on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cohorta.errors import InputError

_CONNECT_SECONDS = 10


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """In this block, comparisons, federated simulations and scikit-learn's searches run on a Dask cluster.

    `scheduler` is its address, a Dask cluster object, or None to stay on this machine. The patients' rows go to its
    workers, which need the same cohorta. The results are those of a local run.
    """
    if scheduler is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('A cluster needs the dask extra: pip install ".[dask]" in the source.') from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}.") from error
    with client, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield
