site_name: mlrs
site_description: scikit-learn's estimators on a Rust core

theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - Home: index.md
  - Getting started:
      - install.md
      - runner.md
      - tutorial.md
      - choosing.md
      - names.md
      - migrating.md
  - Data:
      - tables.md
      - preprocessing.md
      - text.md
      - scaling.md
  - Prediction:
      - linear.md
      - lasso.md
      - trees.md
      - categories.md
      - boosting.md
      - svm.md
      - neighbors.md
      - bayes.md
      - neural.md
  - Finding structure:
      - kmeans.md
      - hierarchy.md
      - density.md
      - outliers.md
      - pca.md
      - tsne.md
  - After the fit:
      - explaining.md
      - plots.md
      - files.md
      - export.md
      - importing.md
      - tools.md
  - Reference:
      - using.md
      - api.md
      - performance.md
      - rust.md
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
