"""What if: change a scenario (`edits`), compare `cases` over several seeds, or design `tolls`."""
