"""Fills in the documentation site: the README as its first page, and the library's public names."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

import cohorta

_ROOT = Path(__file__).parent.parent
_OUTSIDE = {
    "index.md": "README.md",
    "changelog.md": "CHANGELOG.md",
    "licence.md": "LICENSE",
    "data.md": "tests/data/README.md",
}


def on_files(files: Any, config: Any) -> None:
    for name, source in _OUTSIDE.items():
        text = (_ROOT / source).read_text().replace("](docs/", "](")
        for page, path in _OUTSIDE.items():
            text = text.replace(f"]({path})", f"]({page})")
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, **_: Any) -> str:
    paths = ["cohorta.load", "cohorta.survival.base.SurvivalModel", "cohorta.survival.predictor.Predictor"]
    paths += [f"cohorta.{home}.{name}" for name, home in cohorta._HOMES.items()]
    paths += [f"{getattr(cohorta.metrics, name).__module__}.{name}" for name in cohorta.metrics.__all__]
    return markdown.replace("<!-- public names -->", "\n".join(f"::: {path}" for path in paths))
