"""Fit models. There is one training loop; what varies is its batches, weights and objective."""
