"""Take cells through environments, cluster, supervision and judging into a run folder."""
