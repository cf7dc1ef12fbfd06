"""The state of a search and its ask/tell interface. It performs no I/O and contains no strategy."""
