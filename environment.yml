name: mixtab
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  # conda-forge can lag behind PyMC 6, so the libraries come from pip.
  - pip:
      - --editable .[test]
