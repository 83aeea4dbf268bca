"""Statistical tests and estimators: numbers in, numbers out.

These modules import nothing else of perfzone's but its C. Each function says where it departs from
the textbook method that it is named after.
"""
