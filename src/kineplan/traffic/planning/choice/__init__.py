"""The E-step: travellers choose their departure times and routes against the ledger."""
