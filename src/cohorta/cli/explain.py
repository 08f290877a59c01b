"""`cohorta explain`."""


def explain() -> None:
    raise NotImplementedError
