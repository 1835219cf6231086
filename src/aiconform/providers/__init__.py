"""Adapters for the products that can meet a requirement, one file for each product."""
