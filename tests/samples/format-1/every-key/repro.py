"""Never run: only the scenario file beside it matters."""
