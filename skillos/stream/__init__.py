"""A stream of tasks under one method: the loop, its records, and the runner that resumes it."""
