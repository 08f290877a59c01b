"""`cohorta validate`."""


def validate() -> None:
    raise NotImplementedError
