# forecast.yml with the graph network in the blend. Needs: pip install -e '.[networks]'
extends: forecast.yml
name: networks
model:
  use: [lightgbm, mlp, graph]
  graph: {networks: 4}
