"""Statistical tests and estimators: numbers in, numbers out."""
