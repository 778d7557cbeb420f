"""Environments and rewards, which need no RL library, and in `trainer` the binding to TRL."""
