"""How good a day is for a person: the utility of her activities and legs, less her tolls."""
