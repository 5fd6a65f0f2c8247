"""The physics, written once, as plain functions of one body's components."""
