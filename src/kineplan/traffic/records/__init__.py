"""What happened on a simulated day: its raw record, and that summed up by link, by time and by route."""
