site_name: mlrs
site_description: scikit-learn's estimators on a Rust core

theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - Home: index.md
  - Using mlrs:
      - install.md
      - runner.md
      - migrating.md
      - using.md
      - tables.md
      - preprocessing.md
      - scaling.md
      - files.md
      - explaining.md
      - export.md
      - importing.md
      - tools.md
      - plots.md
      - rust.md
  - Families:
      - svm.md
      - kmeans.md
      - neighbors.md
      - hierarchy.md
      - density.md
      - outliers.md
      - trees.md
      - categories.md
      - boosting.md
      - linear.md
      - lasso.md
      - pca.md
      - tsne.md
      - bayes.md
      - neural.md
      - text.md
  - Reference:
      - api.md
      - performance.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The source is read and not imported, so the manual builds without Rust.
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
