"""The public functions. They only join what is below."""
