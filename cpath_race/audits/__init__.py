"""The audit: one question a module. Each adds rows to the results table, and ``verdicts`` judges them together."""
