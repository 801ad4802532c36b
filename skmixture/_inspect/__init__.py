"""Reading a fitted model, through its public names alone."""
