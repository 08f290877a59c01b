site_name: cohorta
use_directory_urls: false
exclude_docs: |
  hooks.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
hooks: [docs/hooks.py]
markdown_extensions: [tables, toc, pymdownx.superfences, {pymdownx.highlight: {noclasses: true}}]
extra_css: [site.css]
validation:
  anchors: warn
  omitted_files: warn
not_in_nav: |
  licence.md
  data.md
plugins:
  - search
  - cyclopts
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            docstring_options: {warnings: false}
nav:
  - cohorta: index.md
  - Tutorials: [tutorials/predict.md, tutorials/synthesize.md, tutorials/audit.md, tutorials/federate.md, switching.md]
  - Tables: [files.md, tables.md, command.md]
  - Prediction:
      [models.md, savae.md, regression.md, curves.md, compare.md, metrics.md, uncertainty.md, validation.md, explain.md, subgroups.md]
  - Sharing: [synthesis.md, audit.md, federation.md, federation-it.md]
  - Reference:
      [reference/commands.md, reference/library.md, model-file.md, cluster.md, benchmarks.md, thesis.md, architecture.md, changelog.md]
