"""The ensemble: training it, predicting with it, and saving, loading and exporting it."""
