# An install for the CPU alone. In a clone:  conda env create -f environment.yml
name: surenet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch >=2.6 cpu_generic*  # With OpenBLAS. MKL would add 0.7 GB.
  - torchvision>=0.21
  - pip
  - pip:
      - .
