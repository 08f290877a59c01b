"""`cohorta subgroups`."""


def subgroups() -> None:
    raise NotImplementedError
