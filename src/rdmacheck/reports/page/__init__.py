"""The parts of the reports for people."""
