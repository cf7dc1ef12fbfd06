"""One run: its settings, journal, replay, evaluation scheduler, outage detection and progress display."""
