"""The problem: its search space, its declared constraints and the outcomes of its objective."""
