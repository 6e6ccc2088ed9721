"""Workloads as a PyTorch user would write them, with PyTorch's own fast kernels: a module for each group.

A program has the name of its graph's file, takes the inputs by name and gives the outputs in order. It may have
several forms (`NAME`, `NAME__other`), of which the fastest counts. `prepare_FORM` repacks weights, untimed.
"""
