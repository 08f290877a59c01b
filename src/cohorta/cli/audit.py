"""`cohorta audit`."""


def audit() -> None:
    raise NotImplementedError
