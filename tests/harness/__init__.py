"""The suites that tests/run.py runs."""
