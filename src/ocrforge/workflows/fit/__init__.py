"""`fit`: the whole job in one time budget."""
