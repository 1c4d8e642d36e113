"""Reading what went wrong out of the log of a job that we did not run."""
