"""What every scenario works with: its namespace, its objects, its journal and its diagnostics."""
