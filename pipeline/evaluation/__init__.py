"""Evaluating a trained ensemble: its metrics, the summary, the plots and the HTML report."""
