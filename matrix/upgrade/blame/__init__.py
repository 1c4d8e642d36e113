"""Which of the things that moved make a job no-go."""
