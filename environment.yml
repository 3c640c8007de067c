# An install for the CPU alone. In a clone:  conda env create -f environment.yml
name: surenet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu>=2.6
  - torchvision>=0.21
  - pip
  - pip:
      - .
