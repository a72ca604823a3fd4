site_name: Cardume
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages open from a folder, with no server
theme:
  name: readthedocs
  highlightjs: false  # which would need the network

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [lib]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}  # tests compare the docstrings with the signatures
            filters: public
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - choosing.md
  - Guides:
      - guides/ship-stops.md
      - guides/customer-segments.md
      - guides/topics.md
      - guides/near-duplicates.md
      - guides/entities.md
      - guides/nightly.md
      - guides/serving.md
      - guides/from-scikit-learn.md
      - guides/from-mllib.md
  - Methods:
      - dbscan.md
      - scaling.md
      - kmeans.md
      - medoids-and-mixtures.md
      - hierarchies.md
      - graphs.md
      - embeddings.md
      - places.md
  - Using it:
      - input.md
      - results.md
      - judging.md
      - nightly.md
      - python.md
  - Clusters:
      - cluster.md
      - platforms/standalone.md
      - platforms/yarn-and-emr.md
      - platforms/kubernetes.md
      - platforms/dataproc.md
      - platforms/databricks.md
  - Reference:
      - reference.md
      - api.md
      - performance.md
      - architecture.md
