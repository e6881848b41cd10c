"""Gives each thread, task, sample and process random numbers of its own. Needs no PyTorch."""
