"""Finding routes: the road graph, what a link costs at each time of day, and the search over both."""
