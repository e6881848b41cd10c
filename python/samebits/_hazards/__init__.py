"""Notices what makes a script differ between runs although every op repeats.

A detector sees an event as it happens, such as a seeding call or a queue with two producers, and
then reads the script's source to learn where the value came from, or where it goes.
"""
