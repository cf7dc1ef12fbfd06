"""How many evaluations an optimizer needs: public problems, a call counter, and recorded runs of other optimizers."""
