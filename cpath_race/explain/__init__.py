"""Where the signal is."""
