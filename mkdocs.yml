# `zensical serve` shows the manual, and `zensical build --strict` writes it to site/.
site_name: Plasticine
theme:
  font: false
nav:
  - A first study: index.md
  - Configuration: configuration.md
  - Methods: [methods.md, catalog.md]
  - Metrics: metrics.md
  - Scenarios: [scenarios.md, suites.md, algorithms.md]
  - Studies: [studies.md, reports.md, runs.md]
  - Extending: extending.md
  - Clusters: clusters.md
  - Results: [results.md, checks.md]
  - Performance: performance.md
  - Architecture: architecture.md
  - Python API: api.md
markdown_extensions:
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 4}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warnings: false}
