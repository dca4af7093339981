"""Filling the ledger that `routing.ledger` reads, and updating it as travellers change their plans."""
