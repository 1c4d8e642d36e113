"""Why a job failed, from its log or from what its ranks reported."""
