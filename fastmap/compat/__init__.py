"""Look-alikes of other evaluators, under their own names and spelling."""
