site_name: Rigloop
site_dir: build/site
strict: true
use_directory_urls: false  # so that it opens from a folder
hooks: [tools/site.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [host, codegen]
          options:
            preload_modules: [rigloop_codegen]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            filters: ["!^_"]
nav:
  - index.md
  - Guides:
      - guides/heater.md
      - guides/motor.md
      - guides/balancer.md
      - guides/arm.md
      - guides/log.md
      - guides/policy.md
      - tutorial.md
  - Rigs:
      - rigs.md
      - boards.md
      - live.md
      - hil.md
      - firmware.md
  - Models:
      - logs.md
      - models.md
      - discovery.md
      - structured-models.md
      - arms.md
      - plants.md
  - Controllers:
      - tuning.md
      - control.md
      - learning.md
      - policies.md
      - codegen.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/rig.md
      - changelog.md
      - benchmarks.md
  - Developing:
      - contributing.md
      - architecture.md
