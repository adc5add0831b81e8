# The default params of `kit run` and of the notebooks.
# For real data, add `data_dir: PATH` and change the name, which names the run directory.
extends: forecast.yml
name: demo
