"""A module for each suite, with one function: `run(bench)`."""
