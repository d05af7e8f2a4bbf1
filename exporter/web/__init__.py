"""HTTP: the metrics route, the pages and what they share."""
