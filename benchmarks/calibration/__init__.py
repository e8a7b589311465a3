"""Error rates of the audit, measured by simulation on the functions that the product runs."""
