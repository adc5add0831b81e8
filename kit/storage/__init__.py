"""Serialization of fitted objects, and migration of what earlier releases saved."""
