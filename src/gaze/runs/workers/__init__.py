"""Run a run's cases in other processes, here or on a Ray cluster.

A worker holds a model and steps episodes. The driver, which is the main process, writes each trace
as its lines arrive, counts the cost, and makes every search, so that there is one rate limiter and
one cache. They exchange messages over a `Link`, the only part that differs between local processes
and Ray.
"""
