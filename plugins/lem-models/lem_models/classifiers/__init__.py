"""Binary classifiers with oblique decision boundaries."""
