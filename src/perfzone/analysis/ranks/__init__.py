"""Analyses how unevenly the ranks of a job share its work, and which one holds up the rest."""
