"""Speed and calibration. Run each as ``python -m benchmarks.NAME``."""
