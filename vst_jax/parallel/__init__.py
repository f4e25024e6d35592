"""Runs work on several devices, hosts and threads, in a few fixed shapes."""
