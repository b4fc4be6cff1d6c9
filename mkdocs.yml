site_name: pymoo-offpolicy
strict: true
use_directory_urls: false # so that the site also opens from disk
exclude_docs: "*.py*"
hooks: [docs/hooks.py]

nav:
  - Start: index.md
  - Tutorials:
      - tutorials/campaign.md
      - tutorials/rounds.md
      - tutorials/films.md
      - tutorials/benchmark.md
      - tutorials/esr.md
  - Guides:
      - guides/data.md
      - guides/requests.md
      - guides/limits.md
      - guides/rules.md
      - guides/search.md
      - guides/reports.md
      - guides/serving.md
      - guides/command-line.md
      - guides/large-logs.md
      - guides/distributions.md
      - guides/studies.md
      - guides/extending.md
  - Methods:
      - methods/default.md
      - methods/intervals.md
      - methods/estimators.md
      - methods/paper.md
      - methods/theory.md
      - methods/simulation.md
      - methods/esr.md
  - Reference:
      - reference/api.md
      - reference/modules.md
      - reference/commands.md
      - reference/tables.md
      - reference/policy-file.md
      - reference/studies.md
      - reference/sizes.md
  - figures.md
  - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # a reader's browser fetches nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]

markdown_extensions:
  - pymdownx.highlight: { extend_pygments_lang: [{ name: console, lang: sh }] }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # One line of a docstring may describe several arguments.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            extensions: [docs/hooks.py:FenceDoctests]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
