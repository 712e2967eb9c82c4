"""The suites: each offers its cases by name."""
