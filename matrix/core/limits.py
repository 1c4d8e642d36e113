"""Input beyond these is refused at once. docs/results.md states them."""

YAML_BYTES = 1 << 20
YAML_DEPTH = 20
YAML_VALUES = 200_000  # with aliases expanded
SCENARIO_BYTES = 20 << 20
SCENARIO_FILES = 1000
PROJECT_BYTES = 100 << 20
PROJECT_FILES = 20_000
LINKED_FILES = 200_000  # of one path, that are looked at for changes
REQUIREMENTS_BYTES = 5 << 20  # of one file
EXPECTATIONS_BYTES = 100 << 20
CELLS = 250_000
WORLD_SIZE = 1024
REPEAT = 10_000
METRICS = 100
SERIES_POINTS = 10_000_000  # of one metric, on one rank
RETURNED_BYTES = 256 << 20  # what the probes of an attempt write. Files beyond it are left out
RETURNED_FILES = 10_000
TIMEOUT_SECONDS = 86_400
