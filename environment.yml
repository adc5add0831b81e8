# micromamba create -f environment.yml (or conda env create), from this directory. pyproject.toml lists the libraries.
name: volatility-kit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - lightgbm # with OpenMP, which pip's build leaves to the system
  - pip
  - pip:
      - --editable .
