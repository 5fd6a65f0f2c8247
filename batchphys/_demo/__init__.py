"""The demo that ``python -m batchphys`` runs."""
