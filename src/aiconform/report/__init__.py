"""Renders a run's results as HTML, Markdown, JUnit and JSON files."""
