"""Environments and rewards for reinforcement learning, free of any RL library."""
