"""The environments and rewards here need no RL library. Only `trainer` uses TRL."""
