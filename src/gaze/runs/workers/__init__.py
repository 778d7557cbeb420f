"""Running a run's cases in other processes, here or on a Ray cluster.

A worker holds a model and steps episodes. Whatever must be done in one place, the driver does: it
writes each trace as its lines arrive, counts the cost, and makes every search, so that there is one
rate limiter and one cache. The two trade the messages of `messages` over a `Link`, which is all
that differs between local processes and Ray.
"""
