"""Studies, installed as `plasticine._experiments.studies`."""
