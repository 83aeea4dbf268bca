"""Statistical tests and estimators: numbers in, numbers out.

These modules import nothing else of perfzone's. Each function says where it departs from the
textbook method that it is named after.
"""
