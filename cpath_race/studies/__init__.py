"""Turn a study file into steps, run those that have no result yet, and join the results into a report."""
