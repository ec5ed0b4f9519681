"""The benchmark behind `scripts/bench`. The model is scripted, so task success is not measured."""
