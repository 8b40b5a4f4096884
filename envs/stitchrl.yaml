# For `snakemake --software-deployment-method conda`, or for an environment of your own:
#
#   conda env create -n stitchrl -f envs/stitchrl.yaml && conda activate stitchrl
#   pip install --no-deps -e .
#
# It holds the dependencies only. Under Snakemake, jobs run the stitchrl that read the study.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - torch==2.13.0
      - numpy==2.4.6
      - gymnasium[mujoco,classic-control]==1.0.0
      - mujoco==4.2.0
      - ale-py==0.11.0
      - opencv-python-headless
      - minari[hdf5,arrow,hf]==0.6.0
      - snakemake==9.27.2
      - safetensors
      - tensorboard
      - h5py
      - deflate
      - pyarrow
      - pillow
      - pandas
      - scipy
      - matplotlib
      - seaborn
      - jinja2
      - pydantic
      - ruamel.yaml
      - typer
      - rich
      - filelock
      - platformdirs
      - requests
      - urllib3
