"""The analyst's front door: from a table to a model and what it says."""
