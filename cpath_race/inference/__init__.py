"""Run encoders over slides, and classifiers over bags."""
