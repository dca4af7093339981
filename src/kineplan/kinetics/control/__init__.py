"""Policy search: the parameters with the highest expected reward. It imports `inference`."""
