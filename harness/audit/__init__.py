"""`conch-eval audit`: starts a cell as a run would, tries to get out of it, and says what held."""
