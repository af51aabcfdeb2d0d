"""Resolving the `auto` params from the training set and a short probe run."""
