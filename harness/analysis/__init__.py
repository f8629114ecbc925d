"""Works out what a run means: statistics, history, regressions and gates. Nothing here reads or writes a file."""
