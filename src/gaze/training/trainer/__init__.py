"""Train a model with TRL and PEFT, which are imported only once `train` has checked its input."""
